// The members of catalog_coordinator that handle writes without row events, and the archives that a reload affects.
#include <algorithm>

#include <spdlog/spdlog.h>

#include "connectors/url_secrets.hpp"
#include "schema/catalog/archive_planner.hpp"
#include "schema/catalog/ddl_planner.hpp"
#include "schema/catalog/online_schema_change.hpp"
#include "schema/catalog/selection_planner.hpp"
#include "sync/pipeline/binlog_processor.hpp"
#include "sync/pipeline/catalog_coordinator.hpp"

namespace penstock {
namespace {

std::string format_statement(const source_statement& text) {
  return fmt::format("{:.1000}", mask_secret_literals(text.logged.sql));
}

bool has_all_columns(const mysql::event::rows& rows) {
  for (std::size_t i = 0; i < rows.columns; ++i) {
    if ((static_cast<unsigned char>(rows.before_columns[i / 8]) >> (i % 8) & 1U) == 0) return false;
  }
  return true;
}

// The effect of DDL on the rows of the tables that it names.
write_kinds get_row_effects(const source_statement& text, const ddl_statement& statement) {
  const auto* alter = std::get_if<ddl::alter_table>(&statement);
  if (alter == nullptr) return {.deletes = std::holds_alternative<ddl::truncate_table>(statement)};
  if (alter->partner) return {.inserts = true, .deletes = true};
  try {
    for (token_stream tokens = tokenize_statement(text.logged, text.sql_dialect); !tokens.at_end(); tokens.skip()) {
      if (tokens.peek().is_any("drop truncate") && tokens.peek(1).is("partition")) return {.deletes = true};
    }
    return {};
  } catch (const syntax_error&) {
    return {.deletes = true};
  }
}

}  // namespace

reach_analyzer catalog_coordinator::create_reach_analyzer() {
  const auto is_base_table = [this](const source_name& name) {
    const source_table_entry* entry = editor_.find(name);
    return entry != nullptr && entry->definition_known && !entry->source.columns.empty() &&
           !proxies_other_tables(entry->source);
  };
  return {parts_.task.spec.source, parts_.task.source, editor_.context.charsets, is_base_table,
          parts_.errors.get_stop_token()};
}

void catalog_coordinator::handle_statement_write(const source_statement& text, const statement_reach& reach) {
  if (reach.tables.empty() && !reach.unknown_cause) return;
  const std::string subject =
      fmt::format("a statement-format write at {} in database {}", parts_.processor.format_position(),
                  text.logged.database.empty() ? "(none)" : text.logged.database);
  std::vector<object_id> reloaded;
  std::map<object_id, archive_gap> gaps;
  for (const auto& [id, kinds] : find_reached_objects(reach, *editor_.get_routes())) {
    const source_table_entry& entry = editor_.at(id);
    const source_table_entry* key_table = editor_.find_key_table(id);
    if (key_table != nullptr && !is_pending(key_table->state)) reloaded.push_back(key_table->id);
    if (is_archive(editor_, entry)) {
      const archive_gap gap =
          get_next_gap(editor_, entry,
                       {.kinds = kinds,
                        .assigned_columns = reach.unknown_cause ? std::set<std::string>{"*"} : reach.assigned_columns});
      if (gap != entry.gap) gaps[id] = gap;
      if (!kinds.inserts && !kinds.updates) continue;
    }
    if (entry.is_selected() && !is_pending(entry.state)) reloaded.push_back(id);
  }
  if (reloaded.empty() && gaps.empty()) {
    spdlog::debug("skipping {}, which needs no reload: {}", subject, format_statement(text));
    return;
  }
  error_info details{.message = fmt::format("{} can reach selected tables", subject),
                     .row_data = format_statement(text)};
  if (reach.unknown_cause) {
    details.message = fmt::format("every table will be reloaded after {}: {}", subject, reach.unknown_cause->message);
    details.hint = reach.unknown_cause->hint;
  }
  edit_catalog([&](table_planner&) {
    spdlog::warn("{}", details.to_text());
    parts_.append_event("reload", "", details);
    for (const object_id id : reloaded) request_reload(editor_, id, subject + " can reach it");
    for (const auto& [id, gap] : gaps) editor_.update(id).gap = gap;
  });
}

void catalog_coordinator::handle_inexact_ddl(const source_statement& text, const std::vector<source_name>& names) {
  const error_info details{
      .message = fmt::format("the statement at {} in database {} cannot be parsed or failed part way",
                             parts_.processor.format_position(), text.logged.database),
      .row_data = format_statement(text)};
  edit_catalog([&](table_planner&) {
    spdlog::warn("{}", details.to_text());
    parts_.append_event("reload", names.empty() ? "" : names[0].to_text(), details);
    if (names.empty()) return plan_full_reload(details.message);
    for (const source_name& name : names) {
      if (const source_table_entry* original = find_shadowed_entry(editor_, name))
        editor_.update_metadata(original->id).shadow_table_alters.reset();
      if (const source_table_entry* entry = editor_.find(name))
        invalidate_definition(editor_, entry->id, details.message);
    }
    discover_objects(editor_, list_source_objects(editor_.get_rules()));  // it may have renamed a table
  });
}

void catalog_coordinator::update_archive_gaps(const std::map<object_id, archive_write>& writes) {
  std::map<object_id, archive_gap> gaps;
  for (const auto& [id, write] : writes) {
    const source_table_entry& entry = editor_.at(id);
    if (!is_archive(editor_, entry)) continue;
    if (archive_gap gap = get_next_gap(editor_, entry, write); gap != entry.gap) gaps[id] = std::move(gap);
  }
  if (gaps.empty()) return;
  edit_catalog([&](table_planner&) {
    for (const auto& [id, gap] : gaps) editor_.update(id).gap = gap;
  });
}

void catalog_coordinator::record_archive_ddl(const source_statement& text, const ddl_statement& statement) {
  const auto throw_if_incomplete = [&](const source_table_entry& entry) {
    if (!entry.gap.has_unapplied_inserts) return;
    throw user_error(
        {.message = fmt::format("{} has deletes disabled, and was dropped before a reload could copy its newest rows",
                                entry.source.name.to_text()),
         .hint = "to continue without those rows, run reload for that table, and then sync"});
  };
  if (const auto* database = std::get_if<ddl::drop_database>(&statement)) {
    for (const auto& [id, entry] : editor_.get_catalog().objects) {
      if (editor_.find(source_name{database->name, entry.source.name.table}) == &entry) throw_if_incomplete(entry);
    }
  }
  std::map<object_id, archive_write> writes;
  for (const source_name& name : list_affected_tables(statement)) {
    const source_table_entry* entry = editor_.find(name);
    if (entry == nullptr || !is_archive(editor_, *entry)) continue;
    if (std::holds_alternative<ddl::drop_tables>(statement)) throw_if_incomplete(*entry);
    writes[entry->id] = {.kinds = get_row_effects(text, statement)};
  }
  update_archive_gaps(writes);
}

void catalog_coordinator::record_archive_rows(const source_name& name, const mysql::event::rows& rows) {
  using action = mysql::event::rows::action;
  const source_table_entry* entry = editor_.find(name);
  if (entry == nullptr) return;
  const write_kinds kinds{rows.what == action::insert, rows.what == action::update, rows.what == action::remove};
  std::map<object_id, archive_write> writes;
  if (kinds.deletes && rows.cascades) {
    for (const object_id id : editor_.get_routes()->get_descendants(entry->id)) writes[id] = {.kinds = kinds};
  }
  writes.try_emplace(entry->id, archive_write{.kinds = kinds,
                                              .is_applied = entry->state != table_state::pending,
                                              .has_deleted_rows = kinds.deletes && has_all_columns(rows),
                                              .assigned_columns = {"*"}});
  update_archive_gaps(writes);
}

// Runs before the edit's operations, while the routes and the target table are still those of the backlog.
void catalog_coordinator::drain_archive_backlog(load_id canceled) {
  std::optional<load> archives;
  for (const auto& [id, table] : editor_.get_routes()->get_routes()) {
    if (table.load != canceled || !table.is_copying || !table.plan->is_archive) continue;
    const target_name& name = table.plan->table.name;
    const auto applied = parts_.session.get_store().read_applied_schema(name);
    if (!applied || !table.plan->can_write_to(*applied) || editor_.context.lookups.get_oid(name) == 0) continue;
    if (!archives)
      archives.emplace(state::load_record{.lease = {canceled}}, editor_.get_routes(), editor_.get_catalog(), true);
    archives->tables.emplace_back(state::load_member{.object = id, .step = state::load_step::merged}, table.plan);
  }
  if (!archives) return;
  std::ignore = parts_.output.open_load_writer(parts_.session, *archives)->drain_backlog();
  parts_.output.begin_catalog_edit();
}

}  // namespace penstock
