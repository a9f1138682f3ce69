#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fnmatch.h>

#include "schema/errors.hpp"
#include "schema/filter/row_filter.hpp"
#include "schema/rules/selection.hpp"
#include "tests/support/random_generator.hpp"

namespace penstock::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string apply_mapping(std::string_view expression, const source_name& name) {
  return join(mapping(expression).get_target(name), "|");
}

std::string build_nested_text(std::string_view opening, std::string_view core) {
  constexpr int depth = 100'000;
  std::string text;
  for (int i = 0; i < depth; ++i) text += opening;
  return text + std::string(core) + std::string(depth, ')');
}

}  // namespace

TEST_CASE("wildcards match the same names as fnmatch", "[unit]") {
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(2000); ++round) {
    std::string pattern = random.pick("a|*");
    std::string name = "a";
    while (!random.one_in(4)) pattern += random.pick("a|b|_|%|*|?|[a-b]|[!a]|+");
    while (!random.one_in(4)) name += random.pick("a|b|_|%|+");
    CAPTURE(pattern, name);
    REQUIRE(rule::parse("d." + pattern, false).matches({"d", name}) ==
            (fnmatch(pattern.c_str(), name.c_str(), 0) == 0));
  }
}

TEST_CASE("an escaped name is a literal rule that matches only that name", "[unit]") {
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(500); ++round) {
    std::string name = random.pick("a| |`");
    while (!random.one_in(4)) name += random.pick("a|.|=|*|[|]|`| |ж");
    const rule literal_rule = rule::parse(escape_pattern(name) + '.' + escape_pattern(name), false);
    REQUIRE(
        (literal_rule.is_literal() && literal_rule.matches({name, name}) && !literal_rule.matches({name, name + 'a'})));
  }
}

TEST_CASE("a mapping expression computes the target name, or reports the error position", "[unit]") {
  CHECK(apply_mapping("concat('s.', \"SOURCE_OBJECT\")", {"d", "a.b"}) == "s|a.b");
  CHECK(apply_mapping("a.b.c", {"d", "t"}) == "a|b|c");
  const std::string_view shards =
      "case when regexp_match(SOURCE_OBJECT, '(.*)_[0-9]+$') like then concat('s.', $1) else concat(SOURCE_SCHEMA, "
      "'.', SOURCE_OBJECT) end";
  CHECK(apply_mapping(shards, {"d", "t_07"}) == "s|t");
  CHECK(apply_mapping(shards, {"d", "t"}) == "d|t");
  CHECK_THROWS_WITH(mapping("concat('a.', SOURCE_TABEL)"), ContainsSubstring("\n               ^"));
  CHECK_THROWS_AS(apply_mapping("SOURCE_OBJECT", {"d", "t"}), usage_error);
}

TEST_CASE("a filter with a forbidden construct is rejected", "[unit]") {
  for (const char* where : {"RAND() < 0.5", "id IN (SELECT 1)", "id = @x", "1; DELETE FROM t", "1) OR (1", "db.f(id)",
                            "SLEEP(9)", "id = 'open"}) {
    CAPTURE(where);
    CHECK_THROWS_AS(check_filter(where), usage_error);
  }
  CHECK(check_filter("at > CURRENT_DATE") == "current_date()");
  CHECK(check_filter("note = 'now(); --'") == std::nullopt);
}

TEST_CASE("nesting beyond the depth limits is rejected", "[unit]") {
  CHECK_THROWS_WITH(check_filter(build_nested_text("(", "1")), ContainsSubstring("nests deeper"));
  CHECK_THROWS_AS(check_filter(build_nested_text("NOT (", "1")), usage_error);
  CHECK_THROWS_AS(mapping(build_nested_text("concat(", "'a.b'")), usage_error);
}

}  // namespace penstock::testing
