#include <catch2/catch_test_macros.hpp>

#include "tests/fuzz/targets.hpp"
#include "tests/support/random_generator.hpp"

namespace penstock::testing {

TEST_CASE("parsers throw only documented exceptions on original and mutated seeds", "[unit]") {
  random_generator random;
  for (const auto& [name, target] : get_fuzz_targets()) {
    const std::vector<std::string> seeds = read_fuzz_seeds(name);
    REQUIRE_FALSE(seeds.empty());
    for (std::size_t round = 0; std::cmp_less(round, random_generator::scale_iterations(2000)); ++round) {
      std::string input = seeds[round % seeds.size()];
      for (bool should_mutate = round >= seeds.size(); should_mutate && !input.empty();
           should_mutate = random.one_in(2)) {
        const std::size_t offset = random.next_bits() % input.size();
        input.replace(offset, random.next_bits() % 3,
                      random.one_in(2) ? std::string(1, static_cast<char>(random.next_bits()))
                                       : input.substr(random.next_bits() % input.size(), random.next_bits() % 9));
      }
      CAPTURE(name, to_hex(input));
      CHECK_NOTHROW(target(input));
    }
  }
}

}  // namespace penstock::testing
