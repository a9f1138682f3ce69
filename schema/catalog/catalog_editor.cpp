#include "schema/catalog/catalog_editor.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace penstock {

catalog_editor::catalog_editor(catalog_context editor_context, pipeline_record record, catalog tables)
    : context(std::move(editor_context)),
      record_(std::move(record)),
      rules_(record_.definition, context.server.folds_table_names),
      catalog_(std::move(tables)) {
  for (const auto& [id, entry] : catalog_.objects) {
    (entry.key_table_owner ? key_tables_by_owner_[*entry.key_table_owner]
                           : sources_by_name_[context.server.normalize_name(entry.source.name)]) = id;
    if (entry.table != table_id::none) sources_by_target_[entry.table].insert(id);
    last_object_id_ = std::to_underlying(id);
  }
  for (const auto& [id, table] : catalog_.tables) {
    targets_by_name_[table.model.name] = id;
    last_table_id_ = std::to_underlying(id);
  }
}

const source_table_entry* catalog_editor::find(const source_name& name) const {
  const auto found = sources_by_name_.find(context.server.normalize_name(name));
  return found == sources_by_name_.end() ? nullptr : &at(found->second);
}

const target_table_entry* catalog_editor::find(const target_name& name) const {
  const auto found = targets_by_name_.find(name);
  return found == targets_by_name_.end() ? nullptr : &at(found->second);
}

const source_table_entry* catalog_editor::find_key_table(object_id owner) const {
  const auto found = key_tables_by_owner_.find(owner);
  return found == key_tables_by_owner_.end() ? nullptr : &at(found->second);
}

std::vector<const source_table_entry*> catalog_editor::list_sources(table_id id) const {
  std::vector<const source_table_entry*> sources;
  if (const auto found = sources_by_target_.find(id); found != sources_by_target_.end()) {
    for (const object_id source_id : found->second) sources.push_back(&at(source_id));
  }
  std::ranges::sort(sources, {}, [](const auto* entry) -> const source_name& { return entry->source.name; });
  return sources;
}

std::uint64_t catalog_editor::get_version(object_id id) const { return versions_.contains(id) ? versions_.at(id) : 0; }

bool catalog_editor::is_selected(const source_name& name) {
  if (!rules_.selects(name)) return false;
  const auto original_name = rules_.find_shadowed_table(name);
  if (!original_name) return true;
  const auto [cached, is_new] = is_shadow_table_.try_emplace(context.server.normalize_name(name));
  if (is_new) {
    const source_table_entry* entry = find(name);
    const source_table_entry* original = find(*original_name);
    cached->second = (entry == nullptr || !entry->is_selected()) && ((original != nullptr && original->is_selected()) ||
                                                                     context.lookups.has_source_table(*original_name));
  }
  return !cached->second;
}

std::optional<object_settings> catalog_editor::find_settings(const source_name& name,
                                                             std::span<const source_name> former_names) {
  if (!is_selected(name)) return std::nullopt;
  object_settings settings = rules_.get_settings(name, former_names);
  if (settings.database == context.database) return settings;
  edit_.required_databases.insert(settings.database);
  if (record_.other_databases && !record_.other_databases->contains(settings.database))
    update_record().other_databases->insert(settings.database);
  return std::nullopt;
}

source_table_entry& catalog_editor::add_source(const source_name& name, std::optional<object_settings> settings) {
  const source_table_entry* known = find(name);
  const auto id = known != nullptr ? known->id : static_cast<object_id>(++last_object_id_);
  sources_by_name_[context.server.normalize_name(name)] = id;
  catalog_.objects.try_emplace(id, source_table_entry{.id = id, .source = {.name = name}, .definition_known = false});
  apply_event(id, settings ? table_event::selected : table_event::deselected);
  source_table_entry& entry = update_metadata(id);
  entry.had_dropped_columns = false;
  entry.settings = std::move(settings).value_or(object_settings{});
  return entry;
}

source_table_entry& catalog_editor::add_key_table(object_id owner) {
  const auto id = key_tables_by_owner_[owner] = static_cast<object_id>(++last_object_id_);
  catalog_.objects.emplace(id, source_table_entry{.id = id, .key_table_owner = owner});
  return update(id);
}

target_table_entry& catalog_editor::add_target(target_table_entry table) {
  const auto id = table.id = static_cast<table_id>(++last_table_id_);
  targets_by_name_[table.model.name] = id;
  catalog_.tables.emplace(id, std::move(table));
  return update_metadata(id);
}

source_table_entry& catalog_editor::update(object_id id) {
  apply_event(id, table_event::plan_changed);
  return update_metadata(id);
}

// The sources keep their versions, since their definitions are not affected.
target_table_entry& catalog_editor::update(table_id id) {
  for (const object_id source_id : sources_by_target_[id]) {
    cancel_load(at(source_id));
    if (is_pending(at(source_id).state)) set_next_state(source_id, table_event::plan_changed, load_id::none);
    outdated_plans_.insert(source_id);
  }
  return update_metadata(id);
}

source_table_entry& catalog_editor::update_metadata(object_id id) {
  updated_sources_.insert(id);
  return catalog_.objects.at(id);
}

target_table_entry& catalog_editor::update_metadata(table_id id) {
  updated_targets_.insert(id);
  return catalog_.tables.at(id);
}

void catalog_editor::rename(object_id id, const source_name& name) {
  source_table_entry& entry = update(id);
  // In a swap, another table may already have the old name.
  if (find(entry.source.name) == &entry) sources_by_name_.erase(context.server.normalize_name(entry.source.name));
  entry.source.name = name;
  sources_by_name_[context.server.normalize_name(name)] = id;
}

void catalog_editor::rename(table_id id, const target_name& name) {
  targets_by_name_.erase(std::exchange(update(id).model.name, name));
  targets_by_name_[name] = id;
}

void catalog_editor::assign_target(object_id id, table_id table) {
  const table_id previous_table = std::exchange(update(id).table, table);
  sources_by_target_[previous_table].erase(id);
  if (table != table_id::none) sources_by_target_[table].insert(id);
  // Table plans depend on whether a table has one source or several.
  for (const table_id changed : {previous_table, table}) {
    if (changed != table_id::none && sources_by_target_[changed].size() <= 2) update(changed);
  }
}

void catalog_editor::erase(object_id id) {
  const source_table_entry& entry = at(id);
  if (find(entry.source.name) == &entry) sources_by_name_.erase(context.server.normalize_name(entry.source.name));
  if (entry.key_table_owner) key_tables_by_owner_.erase(*entry.key_table_owner);
  catalog_.objects.erase(id);
  updated_sources_.erase(id);
  versions_.erase(id);
  edit_.erased_sources.push_back(id);
}

void catalog_editor::erase(table_id id) {
  targets_by_name_.erase(at(id).model.name);
  catalog_.tables.erase(id);
  updated_targets_.erase(id);
  sources_by_target_.erase(id);
  edit_.erased_targets.push_back(id);
}

pipeline_record& catalog_editor::update_record() {
  edit_.record = &record_;
  return record_;
}

void catalog_editor::set_definition(const task_definition& definition) {
  rules_ = selection(definition, context.server.folds_table_names);
  update_record().definition = definition;
}

void catalog_editor::set_next_state(object_id id, table_event event, load_id load) {
  source_table_entry& entry = update_metadata(id);
  entry.state = get_next_state(entry.state, event);
  if (entry.state != table_state::deferred || event == table_event::deferred) entry.load = load;
  entry.was_streaming = entry.was_streaming || entry.is_streaming();
}

void catalog_editor::cancel_load(const source_table_entry& loading) {
  if (!has_load(loading.state)) return;
  const load_id load = loading.load;
  context.lookups.stop_load(load);
  edit_.canceled_loads.push_back(load);
  for (const auto& [id, entry] : catalog_.objects) {
    if (entry.load != load) continue;
    set_next_state(id, table_event::plan_changed, load_id::none);
    outdated_plans_.insert(id);
  }
}

void catalog_editor::apply_event(object_id id, table_event event, const std::string& cause, load_id load) {
  const source_table_entry& entry = at(id);
  switch (event) {
    // Neither the table plan nor the stored entry changes.
    case table_event::copy_completed: catalog_.objects.at(id).state = get_next_state(entry.state, event); return;
    case table_event::deferred:
    case table_event::backlog_drained: break;
    case table_event::load_started:
    case table_event::load_skipped: outdated_plans_.insert(id); break;
    case table_event::selected:
    case table_event::deselected:
    case table_event::plan_changed:
    case table_event::invalidated:
    case table_event::reload_deferred:
      if (!cause.empty() && !entry.key_table_owner && (entry.is_streaming() || has_load(entry.state)))
        edit_.notices.push_back(
            {fmt::format("{} will be reloaded: {}", entry.source.name.to_text(), cause), false, entry.source.name});
      cancel_load(entry);
      ++versions_[id];
      outdated_plans_.insert(id);
      break;
  }
  set_next_state(id, event, load);
  const bool invalidates_rows = event == table_event::invalidated || event == table_event::reload_deferred;
  if (const source_table_entry* key_table = invalidates_rows ? find_key_table(id) : nullptr)
    apply_event(key_table->id, table_event::invalidated);
}

catalog_edit catalog_editor::take_edit() {
  for (const object_id id : std::exchange(updated_sources_, {})) edit_.updated_sources.push_back(&at(id));
  for (const table_id id : std::exchange(updated_targets_, {})) edit_.updated_targets.push_back(&at(id));
  is_shadow_table_.clear();
  return std::exchange(edit_, {});
}

const std::shared_ptr<const routing_table>& catalog_editor::rebuild_routing() {
  const plan_context planning{get_task(), context.server, context.features, context.charsets};
  routes_ = std::make_shared<routing_table>(catalog_, planning, *routes_, outdated_plans_);
  outdated_plans_.clear();
  return routes_;
}

void invalidate_definition(catalog_editor& editor, object_id id, const std::string& cause) {
  editor.apply_event(id, table_event::invalidated, cause);
  editor.update_metadata(id).definition_known = false;
}

void request_reload(catalog_editor& editor, object_id id, const std::string& cause) {
  const source_table_entry& entry = editor.at(id);
  if (entry.state == table_state::reload_pending) return;
  editor.apply_event(id, entry.settings.ignores_deletes() ? table_event::reload_deferred : table_event::invalidated,
                     cause);
}

void deselect(catalog_editor& editor, object_id id) {
  editor.assign_target(id, table_id::none);
  editor.apply_event(id, table_event::deselected);
  source_table_entry& entry = editor.update_metadata(id);
  source_table_entry previous = std::exchange(
      entry, {.id = id, .source = entry.source, .definition_known = entry.definition_known, .state = entry.state});
  if (!previous.had_dropped_columns && !has_dropped_columns(previous.settings)) return;
  entry.had_dropped_columns = true;
  entry.former_names = std::move(previous.former_names);
  entry.former_columns = std::move(previous.former_columns);
}

bool has_dropped_columns(const object_settings& settings) {
  return std::ranges::any_of(settings.columns | std::views::values, &column_rule::drop);
}

bool are_all_sources_streaming(const catalog_editor& editor, table_id id) {
  return std::ranges::all_of(editor.list_sources(id), &source_table_entry::is_streaming);
}

}  // namespace penstock
