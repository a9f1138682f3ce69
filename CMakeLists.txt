cmake_minimum_required(VERSION 3.28)
project(penstock VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.85 CONFIG REQUIRED COMPONENTS json program_options url)
find_package(fmt CONFIG REQUIRED)
find_package(libpqxx CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(libsodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(mysqlclient REQUIRED IMPORTED_TARGET mysqlclient)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
# The package file of cpp-httplib would enable TLS, compression and a resolver, which the console does not use.
find_path(HTTPLIB_INCLUDE httplib.h REQUIRED)
# SOCI's package file lists only the backends that were built with its core.
find_library(SOCI_CORE soci_core REQUIRED)
find_library(SOCI_POSTGRESQL soci_postgresql REQUIRED)

add_compile_options(-Wall -Wextra -Wconversion -Wshadow=local -Wno-missing-field-initializers)
# GCC reports false positives for these warnings in inlined code.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-reference$<SEMICOLON>-Wno-stringop-overflow$<SEMICOLON>-Wno-maybe-uninitialized>)

add_link_options(LINKER:--as-needed)

# Adds every source file under the current directory to `target`, and precompiles the standard headers and ARGN.
function(penstock_sources target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <condition_variable> <deque> <functional> <map>
    <memory> <optional> <ranges> <set> <span> <string> <thread> <unordered_map> <variant> <vector> <fmt/format.h> ${ARGN})
endfunction()

add_subdirectory(schema)
add_subdirectory(connectors)
add_subdirectory(sync)
add_subdirectory(runner)

option(PENSTOCK_TESTS "Build the tests" ON)
if(PENSTOCK_TESTS)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
