#include <catch2/catch_test_macros.hpp>

#include "schema/model/position.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/values/charset.hpp"
#include "schema/values/decimal.hpp"
#include "sync/verify/difference_sketch.hpp"
#include "tests/support/random_generator.hpp"

namespace penstock::testing {

TEST_CASE("a GTID set contains exactly the added GTIDs after a round trip through text", "[unit]") {
  random_generator random;
  const std::string origin = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
  for (int round = 0; round < random_generator::scale_iterations(100); ++round) {
    gtid_set set;
    std::set<std::pair<std::string, int>> model;
    for (int i = 0; i < 25; ++i) {
      const auto& [tagged_origin, number] = *model.emplace(origin + random.pick("|:tag"), random.next_int(1, 20)).first;
      set.add(tagged_origin, static_cast<std::uint64_t>(number));
    }
    const gtid_set parsed = gtid_set::parse(set.to_text());
    for (int number = 1; number <= 21; ++number) {
      const std::string tagged_origin = origin + random.pick("|:tag");
      REQUIRE(parsed.contains(gtid_set::parse(fmt::format("{}:{}", tagged_origin, number))) ==
              model.contains({tagged_origin, number}));
    }
  }
}

TEST_CASE("decimal_digits compare by numeric value", "[unit]") {
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(2000); ++round) {
    const std::array numbers{random.next_int(-3000, 3000), random.next_int(-3000, 3000)};
    const auto format_decimal = [&](int hundredths) {
      return fmt::format("{:0{}.{}f}", hundredths / 100.0, random.next_int(1, 9), random.next_int(2, 4));
    };
    const std::array texts{format_decimal(numbers[0]), format_decimal(numbers[1])};
    REQUIRE(std::is_lt(decimal_digits::parse(texts[0]).value() <=> decimal_digits::parse(texts[1]).value()) ==
            (numbers[0] < numbers[1]));
  }
}

TEST_CASE("charset conversion yields valid UTF-8 for any bytes, and preserves valid text", "[unit]") {
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(3000); ++round) {
    std::string bytes;
    while (!random.one_in(12))
      bytes +=
          random.one_in(6) ? std::string(1, static_cast<char>(random.next_bits())) : random.pick("a|abcdefgh|é|€|🙂");
    REQUIRE(is_clean_utf8(charset(random.pick("utf8mb4|utf16|ucs2|utf32")).convert(bytes)));
    REQUIRE((charset().convert(bytes) == bytes) == is_clean_utf8(bytes));
  }
}

TEST_CASE("truncated identifiers fit 63 bytes, are valid UTF-8 and stay distinct", "[unit]") {
  random_generator random;
  std::map<std::string, std::string> origins;
  for (int round = 0; round < random_generator::scale_iterations(2000); ++round) {
    std::string name(static_cast<std::size_t>(random.next_int(45, 60)), 'n');
    while (!random.one_in(8)) name += random.pick("a|ж|🙂");
    const std::string truncated = truncate_identifier(name);
    REQUIRE((truncated.size() <= 63 && is_clean_utf8(truncated)));
    REQUIRE((name.size() > 63 || truncated == name));
    REQUIRE(origins.emplace(truncated, name).first->second == name);
  }
}

TEST_CASE("a difference sketch decodes the exact difference, or reports that its capacity is exceeded", "[unit]") {
  random_generator random;
  for (const int differing_row_count : {0, 1, 50, 900, 5000}) {
    difference_sketch sketch(1000);
    std::vector<row_difference> expected;
    for (int i = 0; i < 10'000; ++i) {
      const row_digest row{random.next_bits(), random.next_bits()};
      const int extra_copy_count = i < differing_row_count ? random.pick_item(std::array{-1, 1, 2, 6}) : 0;
      for (int copy = 0; copy < 1 + extra_copy_count; ++copy) sketch.add({&row, 1}, 1);
      sketch.add({&row, 1}, -1);
      if (extra_copy_count != 0) expected.push_back({row, extra_copy_count});
    }
    std::ranges::sort(expected);
    CHECK(sketch.decode_differences() == (differing_row_count <= 1000 ? std::optional(expected) : std::nullopt));
  }
}

}  // namespace penstock::testing
