// Greedy semi-gradient SARSA on mountain car, with the tiles of jaxq.tile_coding, on one core.
#include <math.h>
#include <stdint.h>

#define TILINGS 8
#define TILES 8
#define SIDE (TILES + 1)
#define ACTIONS 3

typedef double Values __attribute__((vector_size(32)));  // the three actions of a tile, padded to one vector
typedef struct { int tile[TILINGS]; } Active;

static inline uint32_t next_bits(uint64_t *state) {  // a linear congruential generator's upper half
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return *state >> 32;
}

static inline double clip(double x, double low, double high) { return fmin(fmax(x, low), high); }

static inline Active active_tiles(double position, double velocity) {
  static const double ACROSS[TILINGS] = {0, 1. / 8, 2. / 8, 3. / 8, 4. / 8, 5. / 8, 6. / 8, 7. / 8};
  static const double UP[TILINGS] = {0, 3. / 8, 6. / 8, 1. / 8, 4. / 8, 7. / 8, 2. / 8, 5. / 8};
  double x = (fmin(position, 0.5) + 1.2) * (TILES / 1.7), y = (velocity + 0.07) * (TILES / 0.14);
  Active active;
  for (int i = 0; i < TILINGS; i++) active.tile[i] = (i * SIDE + (int)(x + ACROSS[i])) * SIDE + (int)(y + UP[i]);
  return active;
}

static inline Values values_at(const Values *weights, const Active *active) {
  Values sum = weights[active->tile[0]];
  for (int i = 1; i < TILINGS; i++) sum += weights[active->tile[i]];
  return sum;
}

static inline int greedy(Values q, uint64_t *random) {
  double best = fmax(fmax(q[0], q[1]), q[2]);
  int ties = (q[0] == best) + (q[1] == best) + (q[2] == best);
  if (ties == 1) return q[0] == best ? 0 : q[1] == best ? 1 : 2;
  for (;;) {
    int action = (uint64_t)next_bits(random) * ACTIONS >> 32;
    if (q[action] == best) return action;
  }
}

// Writes the lengths of a run's first episodes. Those that do not end are left as they were.
void one_run(uint64_t seed, long steps, double alpha, long episodes, double *lengths) {
  Values weights[TILINGS * SIDE * SIDE] = {0};
  for (long episode = 0; steps > 0; episode++) {
    double position = -0.6 + 0.2 * 0x1p-32 * next_bits(&seed), velocity = 0;
    Active here = active_tiles(position, velocity);
    int action = greedy(values_at(weights, &here), &seed), ended = 0;
    long length = 0;
    for (; !ended && steps > 0; steps--, length++) {
      velocity = clip(velocity + ((action - 1) * 0.001 - 0.0025 * cos(3 * position)), -0.07, 0.07);
      position = clip(position + velocity, -1.2, 0.6);
      if (position == -1.2 && velocity < 0) velocity = 0;
      ended = position >= 0.5 && velocity >= 0;

      Active there = active_tiles(position, velocity);
      Values q = values_at(weights, &there);
      int next_action = greedy(q, &seed);
      static const Values ONLY[ACTIONS] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
      Values change = ONLY[action] * alpha * (-1 + (ended ? 0 : q[next_action]) - values_at(weights, &here));
      for (int i = 0; i < TILINGS; i++) weights[here.tile[i]] += change;
      here = there;
      action = next_action;
    }
    if (ended && episode < episodes) lengths[episode] = length;
  }
}
