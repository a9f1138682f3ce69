#include "sync/pipeline/change_compactor.hpp"

#include <catch2/catch_test_macros.hpp>

#include "tests/support/random_generator.hpp"

namespace penstock::testing {
namespace {

// Rows are "key=value". A duplicate or missing key fails the test.
using table = std::map<std::string, std::string, std::less<>>;

std::string get_key(std::string_view row) { return std::string(row.substr(0, row.find('='))); }

void apply_changes(const net_changes& net, table& rows) {
  for (const auto* keys : {&net.deleted, &net.moved_from}) {
    for (const std::string_view key : *keys) REQUIRE(rows.erase(std::string(key)) == 1);
  }
  for (const std::string_view row : net.moved) REQUIRE(rows.emplace(get_key(row), row).second);
  for (const std::string_view row : net.updated) rows.at(get_key(row)) = row;
  for (const std::string_view row : net.inserted) REQUIRE(rows.emplace(get_key(row), row).second);
}

// Generates a change that is valid for `rows`, and applies it to them.
change generate_change(random_generator& random, table& rows, std::deque<std::string>& texts) {
  const std::string& key = texts.emplace_back(std::to_string(random.next_int(0, 5)));
  const std::string& other_key = texts.emplace_back(std::to_string(random.next_int(0, 5)));
  change row_change{.kind = rows.contains(key) ? static_cast<change_kind>(random.next_int(1, 3)) : change_kind::insert,
                    .key = key};
  rows.erase(key);
  if (row_change.kind == change_kind::remove) return row_change;
  const std::string& final_key = row_change.kind == change_kind::move && !rows.contains(other_key) ? other_key : key;
  if (row_change.kind == change_kind::move) row_change.new_key = final_key;
  row_change.row = texts.emplace_back(rows[final_key] = fmt::format("{}={}", final_key, random.next_bits()));
  return row_change;
}

}  // namespace

TEST_CASE("compacted changes have the same result as sequential ones, for any initial set of keys", "[unit]") {
  random_generator random;
  for (int round = 0; round < random_generator::scale_iterations(2000); ++round) {
    table expected{{"1", "1=a"}, {"2", "2=b"}, {"4", "4=c"}};
    table actual = expected;
    std::deque<std::string> texts;
    change_compactor compactor({.replaces_in_place = random.one_in(2)});
    for (int count = random.next_int(1, 12); count > 0; --count)
      REQUIRE(compactor.add(generate_change(random, expected, texts)));
    if (random.one_in(2)) {
      std::string key_exists;
      for (const std::string_view key : compactor.list_keys()) {
        key_exists += random.pick("0|1");
        key_exists.ends_with('1') ? void(actual[std::string(key)] = "drift") : void(actual.erase(std::string(key)));
      }
      compactor.reconcile_with_target(key_exists);
    }
    apply_changes(compactor.get_net_changes(), actual);
    REQUIRE(actual == expected);
  }
}

TEST_CASE("without a key, inserts and deletes of identical rows cancel each other", "[unit]") {
  change_compactor compactor({.has_key = false});
  for (const auto kind : {change_kind::insert, change_kind::remove, change_kind::remove, change_kind::remove})
    compactor.add({.kind = kind, .key = "a", .row = "a"});
  CHECK(compactor.get_net_changes().deleted.size() == 2);
  CHECK(compactor.get_net_changes().inserted.empty());
}

TEST_CASE("without a key, each update is assigned to the oldest matching row", "[unit]") {
  using key_list = std::vector<std::string_view>;
  change_compactor compactor({.has_key = false, .has_target_only_columns = true});
  compactor.add({.kind = change_kind::move, .key = "1", .new_key = "2", .row = "2"});
  compactor.add({.kind = change_kind::move, .key = "2", .new_key = "3", .row = "3"});
  REQUIRE(compactor.needs_row_counts());
  REQUIRE(compactor.list_keys() == key_list{"1", "2", "3"});
  SECTION("a stored row has the intermediate value") {
    compactor.assign_stored_rows({{{1, 1}, {2, 1}, {3, 0}}});
    CHECK(compactor.get_net_changes().moved_from == key_list{"1", "2"});
    CHECK(compactor.get_net_changes().moved == key_list{"2", "3"});
  }
  SECTION("one row is updated twice") {
    compactor.assign_stored_rows({{{1, 1}, {2, 0}, {3, 0}}});
    CHECK(compactor.get_net_changes().moved_from == key_list{"1"});
    CHECK(compactor.get_net_changes().moved == key_list{"3"});
  }
}

}  // namespace penstock::testing
