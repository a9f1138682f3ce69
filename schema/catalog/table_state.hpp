#pragma once

#include <cstdint>

// The state machine of a source table. docs/architecture.md has its diagram. Only get_next_state changes a state, and
// only the catalog coordinator commits it, in the transaction that also holds the checkpoint.
namespace penstock {

enum class table_state : std::uint8_t {
  // Not replicated. It is tracked because its rows cascade into a selected table, or for its dropped columns.
  unselected,
  // Waits for a load. Its row changes are discarded.
  pending,
  // Waits for a reload, and its row changes are still applied: with deletes disabled, the reload would miss rows that
  // the source inserts and deletes in the meantime.
  reload_pending,
  // Workers copy its rows. Its row changes go to the load's backlog. After a crash the load resumes.
  loading,
  // Its rows are copied, and workers build indexes and replay the backlog. It is stored as `loading`: after a crash
  // the load's own record shows that the copy is complete.
  catching_up,
  // Its row changes are applied.
  streaming,
  // Its target table has slow, waiting or rejected DDL or rows. Its row changes go to the backlog of a deferral, which
  // a
  // worker replays. `status` shows it as blocked while the target rejects that replay.
  deferred,
};

enum class table_event : std::uint8_t {
  selected,         // the rules select the table, with settings that need a load
  deselected,       // the rules no longer select it, or the source dropped it
  plan_changed,     // its definition, its settings or its target table changed
  invalidated,      // its rows on the target may differ from the source's
  reload_deferred,  // as `invalidated`, but its row changes must be applied until the reload starts
  load_started,     // its definition is valid and its parents are ready
  load_skipped,     // it is empty, or the task has no copy phase
  copy_completed,   // the last chunk of its load is committed
  deferred,         // its target table has joined a deferral
  backlog_drained,  // the backlog of its load or deferral is empty, and replication has passed any high watermark
};

// Throws std::logic_error if `event` cannot occur in `state`.
table_state get_next_state(table_state state, table_event event);

constexpr bool is_pending(table_state state) {
  return state == table_state::pending || state == table_state::reload_pending;
}
constexpr bool has_load(table_state state) {
  return state == table_state::loading || state == table_state::catching_up;
}
constexpr bool applies_changes(table_state state) {
  return state == table_state::streaming || state == table_state::deferred || state == table_state::reload_pending;
}

}  // namespace penstock
