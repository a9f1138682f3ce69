#include "schema/catalog/table_state.hpp"

#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace penstock {

table_state get_next_state(table_state state, table_event event) {
  using enum table_state;
  const auto require = [&](bool is_legal, table_state next_state) {
    if (is_legal) return next_state;
    throw std::logic_error(fmt::format("table_event {} is illegal in table_state {}", std::to_underlying(event),
                                       std::to_underlying(state)));
  };
  switch (event) {
    case table_event::selected: return pending;
    case table_event::deselected: return unselected;
    case table_event::plan_changed:
      return state == unselected || state == streaming || state == deferred ? state : pending;
    case table_event::invalidated: return state == unselected ? unselected : pending;
    case table_event::reload_deferred:
      return applies_changes(state) ? reload_pending : get_next_state(state, table_event::invalidated);
    case table_event::load_started: return require(is_pending(state), loading);
    case table_event::load_skipped: return require(is_pending(state), streaming);
    case table_event::copy_completed: return require(state == loading, catching_up);
    case table_event::deferred: return require(applies_changes(state), state == reload_pending ? state : deferred);
    case table_event::backlog_drained:
      return state == reload_pending ? state : require(state == catching_up || state == deferred, streaming);
  }
  return require(false, state);
}

}  // namespace penstock
