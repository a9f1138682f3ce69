#include "schema/catalog/table_state.hpp"

#include <array>
#include <optional>

#include <catch2/catch_test_macros.hpp>

namespace penstock::testing {

TEST_CASE("every pair of table state and event has the documented result", "[unit]") {
  using enum table_state;
  using row = std::array<std::optional<table_state>, 7>;
  constexpr std::nullopt_t illegal = std::nullopt;
  const row states{unselected, pending, reload_pending, loading, catching_up, streaming, deferred};
  const std::map<table_event, row> expected_states{
      {table_event::selected, {pending, pending, pending, pending, pending, pending, pending}},
      {table_event::deselected, {unselected, unselected, unselected, unselected, unselected, unselected, unselected}},
      {table_event::plan_changed, {unselected, pending, pending, pending, pending, streaming, deferred}},
      {table_event::invalidated, {unselected, pending, pending, pending, pending, pending, pending}},
      {table_event::reload_deferred,
       {unselected, pending, reload_pending, pending, pending, reload_pending, reload_pending}},
      {table_event::load_started, {illegal, loading, loading, illegal, illegal, illegal, illegal}},
      {table_event::load_skipped, {illegal, streaming, streaming, illegal, illegal, illegal, illegal}},
      {table_event::copy_completed, {illegal, illegal, illegal, catching_up, illegal, illegal, illegal}},
      {table_event::deferred, {illegal, illegal, reload_pending, illegal, illegal, deferred, deferred}},
      {table_event::backlog_drained, {illegal, illegal, reload_pending, illegal, streaming, illegal, streaming}},
  };
  for (const auto& [event, expected_row] : expected_states) {
    for (const auto& [state, expected] : std::views::zip(states, expected_row)) {
      CAPTURE(event, *state);
      if (expected) {
        CHECK(get_next_state(*state, event) == *expected);
      } else {
        CHECK_THROWS_AS(get_next_state(*state, event), std::logic_error);
      }
    }
  }
}

}  // namespace penstock::testing
