find_package(Catch2 3 CONFIG REQUIRED)

add_executable(penstock_tests)
penstock_sources(penstock_tests <catch2/catch_test_macros.hpp> <catch2/generators/catch_generators.hpp>
  <catch2/matchers/catch_matchers_string.hpp> <boost/json.hpp> <filesystem> <random>)
add_dependencies(penstock_tests penstock)
# The tests mostly wait for servers, so compile time matters more than optimization.
target_compile_options(penstock_tests PRIVATE -O0)
target_include_directories(penstock_tests SYSTEM PRIVATE ${HTTPLIB_INCLUDE})
target_compile_definitions(penstock_tests PRIVATE PENSTOCK_PROGRAM="$<TARGET_FILE:penstock>" PENSTOCK_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(penstock_tests PRIVATE penstock_runner Boost::json Catch2::Catch2WithMain re2::re2)

if(CMAKE_CXX_FLAGS MATCHES fuzzer)
  add_executable(penstock_fuzzer fuzz/entry.cpp fuzz/targets.cpp)
  target_compile_definitions(penstock_fuzzer PRIVATE PENSTOCK_ROOT="${PROJECT_SOURCE_DIR}")
  target_link_libraries(penstock_fuzzer PRIVATE penstock_sync -fsanitize=fuzzer)
endif()
