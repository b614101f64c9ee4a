cmake_minimum_required(VERSION 3.20)
project(jaxq LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR WIN32)
  message(WARNING "No GCC or Clang found: jaxq will run on its slower scan engine.")
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE JAXLIB OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# Loaded with ctypes, so one build serves every Python version. It sits beside the package, not in it, so that it is
# also found when a checkout's jaxq/ shadows the installed one.
add_library(native MODULE jaxq/engines/native/cpu_handler.cc jaxq/engines/native/cuda_launcher.cc)
target_include_directories(native SYSTEM PRIVATE ${JAXLIB}/include)
target_link_libraries(native PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(native PROPERTIES PREFIX "" OUTPUT_NAME _jaxq_native SUFFIX .so)
# The libstdc++ that Python finds, such as conda's or a compute node's, may be older than the compiler's.
include(CheckLinkerFlag)
set(OWN_RUNTIME -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
check_linker_flag(CXX "${OWN_RUNTIME}" HAS_STATIC_RUNTIME)
if(HAS_STATIC_RUNTIME)
  target_link_options(native PRIVATE ${OWN_RUNTIME})
endif()
install(TARGETS native DESTINATION .)

function(add_kernel name sources)
  add_library(${name} OBJECT ${sources})
  target_compile_definitions(${name} PRIVATE JAXQ_KERNEL=kernel_${name} JAXQ_FILL_BITS=fill_bits_${name})
  target_compile_options(${name} PRIVATE -ffp-contract=off -Wno-psabi -Wno-ignored-attributes ${ARGN})
  target_link_libraries(native PRIVATE ${name})
endfunction()

set(KERNEL jaxq/engines/native/cpu_kernel.cc jaxq/engines/native/cpu_bits.cc)
add_kernel(baseline "${KERNEL}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel(avx2 "${KERNEL}" -mavx2 -mfma -mbmi2)
  add_kernel(avx512 "${KERNEL}" -mavx512f -mavx512vl -mfma -mbmi2)
  target_compile_definitions(native PRIVATE JAXQ_HAS_AVX2)
endif()
