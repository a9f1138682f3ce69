#include "connectors/state/event_log.hpp"

#include <fmt/format.h>

#include "schema/values/charset.hpp"

namespace penstock::state {
namespace {

constexpr std::size_t max_text_bytes = 2000;

// Returns valid UTF-8 without NUL.
std::string to_stored_text(const std::string& text) {
  return charset().convert(
      text.size() > max_text_bytes ? fmt::format("{}...", std::string_view(text).substr(0, max_text_bytes)) : text);
}

}  // namespace

task_event create_event(const std::string& kind, const std::string& object, const error_info& details) {
  return {kind, to_stored_text(object), to_stored_text(details.to_text()), to_stored_text(details.to_redacted_text())};
}

std::string build_event_insert() {
  // Deleting scans the retained events, so it runs for one insert in 97.
  return fmt::format(
      "WITH added AS (INSERT INTO _penstock.events (task, kind, object, text, redacted_text) "
      "VALUES ($1, $2, $3, $4, $5) RETURNING task, id) DELETE FROM _penstock.events "
      "WHERE (SELECT id % 97 = 0 FROM added) AND task = $1 "
      "AND id <= (SELECT id FROM _penstock.events WHERE task = $1 ORDER BY id DESC OFFSET {} LIMIT 1)",
      max_event_count);
}

void append_event(postgres::session& target, const std::string& task, const task_event& event) {
  target.defer(
      {.sql = build_event_insert(), .parameters = {task, event.kind, event.object, event.text, event.redacted_text}});
}

}  // namespace penstock::state
