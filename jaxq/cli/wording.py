"""The library's messages, with flags in place of Python's arguments.

A message gives a cause, which can quote the user's labels, and then remedies, which are the library's own words. So
only remedies are reworded, and the argument that a cause is about.
"""

import re
from collections.abc import Mapping, Sequence

OPENINGS = "Add|Choose|Declare|Drop|For|Give|If|Keep|Leave|Lower|Name|Or|Pass|Record|Run|Save|Say|Scale|To|Use"
REMEDY = re.compile(rf"({OPENINGS}) |(jaxq|theory|result)\.\w")
# Remedies that take another form here, beyond the name of an argument.
PHRASES = {
    r'columns=\{"(\w+)": "its name"\}': r"--column \1=NAME",
    r'columns=\{"(\w+)": None\}': r"--column \1=",
    r'columns=\{"(\w+)": "(\w+)"\}': r"--column \1=\2",
    r"autoreset=False": "--no-autoreset",
    r"the mask available=": "an npz array named available",
    r"jaxq\.plots\.values": "--kind values",
    r"jaxq\.simulate": "jaxq simulate",
    r"jaxq\.read_log": "jaxq estimate",
    r"simulate\(params=\)": "--param",
    r"(?<=the same rule=) to jaxq\.extend or jaxq\.rerun|(?<=^Pass the same), or use jaxq\.rerun": "",
    r", or pass a DataFrame|, or name them: \{label: stepsize\}": "",
    r"^Keep only .*reduce=True.*": "Give fewer runs or stepsizes.",
    r"^Record fewer .*at=.*": "Give fewer stepsizes.",
}
KEYWORD = re.compile(r'\b(\w+)=("[^"]*"|\[[^\]]*\]|\w+(?:\.\d+)?)?')
BARE_NAME = re.compile(r"(?<![\w.-])(gamma|q0|[a-z]+_[a-z]+)\b(?!=)")  # other names, such as steps, are plain words
ARGUMENT_AT_FAULT = re.compile(r"^\w+(?= (is|names|must) )|(?<=does not fit )\w+=")
PYTHON = re.compile(r"\b\w+=|\b(jaxq|theory|result|MDP|env)\.\w")
QUOTED = r"(?<!\w)'[^']*'(?!\w)"
KEPT = "\0"  # stands for the user's own text while the rest is reworded


def for_command_line(message: str, flags: Mapping[str, str], typed: Sequence[str]) -> str:
    """Reword `message` for a command with these {argument: flag}. A remedy that no flag offers starts "In Python".

    Text in single quotes stays as it is, and so do the names of the files that the user `typed`.

    >>> message = 'a.csv is not text. Pass encoding="utf-16". Or use reduce=True.'
    >>> for_command_line(message, {"encoding": "--encoding"}, ["a.csv"])
    'a.csv is not text. Pass --encoding "utf-16". In Python, use reduce=True.'
    """
    names = {name for word in typed if re.search(r"[./]\D", word) for name in (word, word.rpartition("/")[2]) if name}
    own_text = re.compile(
        "|".join([QUOTED, *(rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(names, reverse=True))])
    )
    message = message.replace(KEPT, "")
    kept = iter(own_text.findall(message))
    cause, *others = re.split(r"(?<=\.) (?=\S)", own_text.sub(KEPT, message))
    cause = ARGUMENT_AT_FAULT.sub(lambda found: with_flag(found[0], flags), cause)
    sentences = [cause, *(reworded(sentence, flags) if REMEDY.match(sentence) else sentence for sentence in others)]
    return re.sub(KEPT, lambda _: next(kept), " ".join(sentences))


def with_flag(argument: str, flags: Mapping[str, str]) -> str:
    name, equals, _ = argument.partition("=")
    return flags[name] + " " * len(equals) if name in flags else argument


def reworded(remedy: str, flags: Mapping[str, str]) -> str:
    def as_option(found: re.Match[str]) -> str:
        name, value = found.groups("")
        if name not in flags:
            return found[0]
        value = re.sub(r"[\[\] ]", "", value) if value.startswith("[") else value
        return flags[name] if value in ("", "True") else f"{flags[name]} {value}"

    for phrase, replacement in PHRASES.items():
        remedy = re.sub(phrase, replacement, remedy)
    if "--column" in remedy:  # the value of --column, and no keyword argument
        return remedy
    with_flags = BARE_NAME.sub(lambda found: with_flag(found[0], flags), KEYWORD.sub(as_option, remedy))
    if PYTHON.search(with_flags):
        return f"In Python, {remedy[0].lower()}{remedy[1:]}".replace("In Python, or ", "In Python, ")
    return with_flags
