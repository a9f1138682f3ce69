#include "sync/task/change_risks.hpp"

#include <deque>

#include "sync/task/settings_history.hpp"

namespace penstock {
namespace {

// Finds the settings under which a source table was last selected.
class previous_settings_finder {
 public:
  previous_settings_finder(task_connections& connections, const state::task_record& record)
      : dialect_(connections.get_server_info().sql_dialect) {
    for (const std::string& database : record.databases) {
      auto stored = connections.load_pipeline(database).value_or(state::stored_pipeline{});
      for (auto& [id, entry] : stored.tables.objects) {
        if (entry.is_selected()) selected_entries_[dialect_.normalize_name(entry.source.name)] = std::move(entry);
      }
    }
    std::vector<task_definition> definitions{record.definition};
    for (const state::modification& modification : connections.get_store().read_modifications() | std::views::reverse)
      definitions.push_back(modification.before);
    while (!definitions.empty() && !drops_columns(definitions.back())) definitions.pop_back();
    for (task_definition& definition : definitions)
      selections_.emplace_back(std::move(definition), dialect_.folds_table_names);
  }

  // The dropped columns of the stored task that `entry` does not drop.
  [[nodiscard]] std::set<std::string> find_restored_columns(const source_table_entry& entry) const {
    std::set<std::string> columns;
    const auto add_if_restored = [&](const object_settings& previous, const std::string& previous_name,
                                     const std::string& name) {
      if (previous.get_column_rule(previous_name).drop && !entry.settings.get_column_rule(name).drop)
        columns.insert(name);
    };
    const auto compare_columns = [&](const object_settings& previous, const source_table& table) {
      for (const source_column& column : table.columns) add_if_restored(previous, column.name, column.name);
    };
    if (const auto stored = selected_entries_.find(dialect_.normalize_name(entry.source.name));
        stored != selected_entries_.end()) {
      // The two definitions differ if the source has DDL that the task has not replayed.
      compare_columns(stored->second.settings, stored->second.source);
      compare_columns(stored->second.settings, entry.source);
      return columns;
    }
    const auto rules = std::ranges::find_if(
        selections_, [&](const selection& candidate) { return candidate.selects(entry.source.name); });
    if (rules == selections_.end()) return columns;
    const object_settings previous = rules->get_settings(entry.source.name, entry.former_names);
    compare_columns(previous, entry.source);
    for (const auto& [previous_name, name] : entry.former_columns) add_if_restored(previous, previous_name, name);
    return columns;
  }

 private:
  static bool drops_columns(const task_definition& definition) {
    return std::ranges::any_of(definition.objects, [](const object_entry& object) {
      return std::ranges::any_of(std::views::values(object.columns), &column_rule::drop);
    });
  }

  const dialect& dialect_;
  std::map<source_name, source_table_entry> selected_entries_;
  std::deque<selection> selections_;  // newest first
};

std::vector<restored_column> find_restored_columns(task_connections& connections, const task_preview& preview) {
  const auto record = connections.get_store().find();
  if (!record || read_desired_settings(connections.get_store(), *record).definition == connections.spec.definition)
    return {};
  const previous_settings_finder finder(connections, *record);
  std::vector<restored_column> columns;
  for (const auto& [name, database] : preview.databases) {
    for (const auto& [id, entry] : database.tables.objects) {
      if (!entry.is_selected()) continue;
      for (const std::string& column : finder.find_restored_columns(entry))
        columns.push_back({entry.source.name.to_text(), column});
    }
  }
  return columns;
}

std::set<target_name> list_written_tables(const catalog& tables) {
  std::set<target_name> names;
  for (const auto& [id, entries] : tables.get_source_entries()) names.insert(tables.tables.at(id).model.name);
  return names;
}

// The tables that `planned` writes and the stored task does not.
std::set<target_name> list_adopted_tables(postgres::session& target, const std::string& task_name,
                                          const catalog& planned) {
  std::set<target_name> names = list_written_tables(planned);
  if (const auto stored = state::pipeline_store(target, task_name).load()) {
    for (const target_name& name : list_written_tables(stored->tables)) names.erase(name);
  }
  return names;
}

std::vector<overwritten_table> find_overwritten_tables(task_connections& connections, const task_preview& preview) {
  const task_spec& spec = connections.spec;
  // Incremental replication from the position that `migrate` printed continues that migration.
  const bool continues_migration = spec.definition.has(phase::incremental) && !spec.definition.has(phase::copy);
  std::vector<overwritten_table> tables;
  for (const auto& [name, database] : preview.databases) {
    const auto target = connections.connect(name);
    if (!target) continue;
    const std::set<target_name> adopted = list_adopted_tables(*target, spec.name, database.tables);
    for (const state::protected_table& table : state::find_protected_tables(*target, adopted, continues_migration))
      tables.push_back({name, table});
  }
  return tables;
}

}  // namespace

std::string summarize_messages(const std::vector<std::string>& messages) {
  constexpr std::size_t max_listed = 5;
  return join(messages | std::views::take(max_listed), "; ") +
         (messages.size() > max_listed ? fmt::format("; and {} more", messages.size() - max_listed) : "");
}

std::vector<std::string> change_risks::list_messages() const {
  std::vector<std::string> messages;
  messages.reserve(overwritten_tables.size() + restored_columns.size());
  for (const auto& [database, table] : overwritten_tables)
    messages.push_back(fmt::format("{}.{}, and would be overwritten", database, table.to_text()));
  for (const auto& [source_table, column] : restored_columns)
    messages.push_back(fmt::format("the dropped column {} of {} would be restored", column, source_table));
  return messages;
}

void change_risks::require_none() const {
  if (restored_columns.empty() && overwritten_tables.empty()) return;
  throw confirmation_required_error(
      {.message = summarize_messages(list_messages()),
       .hint = overwritten_tables.empty()
                   ? "keep `drop: true` under `columns`, or pass --yes to copy these values to the target"
                   : "if the application uses these tables, disable the service that runs this command; to overwrite "
                     "them, run it once with --yes"});
}

change_risks find_change_risks(task_connections& connections, const task_preview& preview) {
  return {.restored_columns = find_restored_columns(connections, preview),
          .overwritten_tables = find_overwritten_tables(connections, preview)};
}

void require_no_deletions(const task_preview& preview) {
  for (const planned_object& object : preview.objects) {
    if (object.deletes.empty()) continue;
    throw confirmation_required_error(
        {.message = fmt::format("the changed task file would delete {} from {}", object.deletes, object.target),
         .hint = "review the change with plan, then pass --yes"});
  }
}

void unprotect_adopted_tables(task_connections& connections, const task_preview& preview) {
  for (const auto& [name, database] : preview.databases) {
    if (const auto target = connections.connect(name))
      state::unprotect_tables(*target, list_adopted_tables(*target, connections.spec.name, database.tables));
  }
}

}  // namespace penstock
