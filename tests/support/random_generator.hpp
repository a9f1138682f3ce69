#pragma once

#include <random>

#include "schema/text.hpp"
#include "tests/support/process.hpp"

namespace penstock::testing {

// A seeded generator. PENSTOCK_TEST_SEED sets the seed, and PENSTOCK_TEST_SCALE multiplies iteration counts.
class random_generator {
 public:
  explicit random_generator(unsigned stream = 0)
      : engine_((parse_number<unsigned>(get_environment_variable("PENSTOCK_TEST_SEED", "1")).value() * 1000) + stream) {
  }

  static int scale_iterations(int default_count) {
    return default_count * parse_number<int>(get_environment_variable("PENSTOCK_TEST_SCALE", "1")).value();
  }

  int next_int(int minimum, int maximum) {
    return minimum + static_cast<int>(engine_() % static_cast<std::uint64_t>(maximum - minimum + 1));
  }
  bool one_in(int count) { return next_int(1, count) == 1; }
  std::uint64_t next_bits() { return engine_(); }

  template <class list>
  auto pick_item(const list& items) {
    return *std::next(items.begin(), next_int(0, static_cast<int>(items.size()) - 1));
  }

  // Returns one of the '|'-separated `choices`.
  std::string pick(std::string_view choices) { return pick_item(split(choices, '|')); }

 private:
  std::mt19937_64 engine_;
};

}  // namespace penstock::testing
