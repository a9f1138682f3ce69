// The libFuzzer entry points for the target that PENSTOCK_FUZZ names. See `./dev fuzz`.
#include <fstream>

#include <fmt/format.h>

#include "tests/fuzz/targets.hpp"

namespace {

std::string get_environment_variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  for (int seed_index = 0;
       const std::string& seed : penstock::testing::read_fuzz_seeds(get_environment_variable("PENSTOCK_FUZZ"))) {
    std::ofstream(fmt::format("{}/seed-{}", get_environment_variable("PENSTOCK_FUZZ_SEEDS"), ++seed_index),
                  std::ios::binary)
        << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const auto target = penstock::testing::get_fuzz_targets().at(get_environment_variable("PENSTOCK_FUZZ"));
  target({data, size});
  return 0;
}
