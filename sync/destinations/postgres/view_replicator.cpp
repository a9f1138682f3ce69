#include "sync/destinations/postgres/view_replicator.hpp"

#include <spdlog/spdlog.h>

#include "connectors/postgres/dependent_views.hpp"
#include "schema/catalog/deferral_planner.hpp"
#include "schema/postgres/naming.hpp"
#include "schema/postgres/table_mapper.hpp"
#include "schema/translate/view.hpp"
#include "sync/capture/source_schema.hpp"

namespace penstock {
namespace {

// The view reads a table that is being loaded, or it or its table belongs to a deferral.
struct table_not_ready_error {};

class view_replicator {
 public:
  view_replicator(table_planner& tables, mysql::session& source, postgres::session& target, destination& output,
                  const std::function<void()>& apply_edit)
      : editor_(tables.editor),
        tables_(tables),
        source_(source),
        target_(target),
        output_(output),
        apply_edit_(apply_edit) {}

  void replicate_all() {
    read_definitions();
    for (view_record& view : views_) replicate_view(view);
    editor_.update_record();
  }

 private:
  [[nodiscard]] view_record* find_view(const source_name& name) {
    const dialect& server = editor_.context.server;
    const auto found = std::ranges::find(views_, server.normalize_name(name),
                                         [&](const view_record& view) { return server.normalize_name(view.source); });
    return found == views_.end() ? nullptr : &*found;
  }

  void read_definitions() {
    std::set<source_name> existing;
    for (const auto& [name, is_view] :
         read_source_objects(source_, editor_.get_rules(), editor_.context.server).objects) {
      const auto settings = is_view ? editor_.find_settings(name) : std::nullopt;
      if (settings && existing.insert(name).second && find_view(name) == nullptr && settings->applies(ddl_kind::view))
        views_.push_back({.source = name});
    }
    std::set<source_name> removed;
    for (view_record& view : views_) {
      const auto settings = editor_.find_settings(view.source);
      const bool tracks_source = settings && (settings->applies(ddl_kind::view) || view.definition.empty());
      if (!settings || (tracks_source && !existing.contains(view.source))) removed.insert(view.source);
      if (!view.sql.empty() && (removed.contains(view.source) || settings->target != view.target))
        tables_.drop_dependent_views(view.target);
      if (removed.contains(view.source)) continue;
      view.target = settings->target;
      if (tracks_source) view.definition = mysql::read_view(source_, view.source);
    }
    std::erase_if(views_, [&](const view_record& view) { return removed.contains(view.source); });
  }

  relation get_table_relation(const source_table_entry& entry) {
    if (entry.state != table_state::streaming) throw table_not_ready_error();
    const target_table& model = editor_.at(entry.table).model;
    relation table{.sql = model.name.to_sql()};
    if (tables_.is_shared(entry.table)) {
      if (model.shard_column.empty()) throw untranslatable_error("a shard column in " + model.name.to_text());
      table.sql =
          fmt::format("(SELECT * FROM {} WHERE {})", table.sql, tables_.get_source_filter(entry, "a view").to_sql());
    }
    const auto target_names = get_target_column_names(entry, editor_.get_task());
    for (const auto& [original, name] : std::views::zip(entry.source.columns, target_names)) {
      if (const target_column* column = model.find_column(name)) {
        table.columns.emplace_back(original.name,
                                   create_typed_column(quote_postgres_identifier(name), original.type, column->type));
      }
    }
    return table;
  }

  // Also adds the relation, and all that it reads, to `dependencies`.
  relation resolve_relation(const source_name& name, std::set<target_name>& dependencies) {
    if (view_record* view = find_view(name)) {
      replicate_view(*view);
      if (waiting_views_.contains(view->source)) throw table_not_ready_error();
      if (!created_views_.contains(view->source)) throw untranslatable_error("view " + name.to_text());
      dependencies.insert(view->target);
      dependencies.insert(view->reads.begin(), view->reads.end());
      return created_views_.at(view->source);
    }
    const source_table_entry* entry = editor_.find(name);
    if (entry == nullptr || !entry->is_selected())
      throw untranslatable_error(name.to_text() + ", which is not in this target database");
    dependencies.insert(entry->settings.target);
    return get_table_relation(*entry);
  }

  // Returns the server's error, if there is one, and leaves the transaction usable.
  std::optional<std::string> try_execute(const std::string& sql,
                                         std::chrono::milliseconds lock_timeout = std::chrono::milliseconds(100)) {
    spdlog::debug("{}", sql);
    const auto error = output_.try_writes([&] { target_.defer({sql}); }, write_timeouts{lock_timeout, {}});
    return error ? std::optional(error->to_text()) : std::nullopt;
  }

  void require_not_deferred(const view_record& view) {
    apply_edit_();
    if (find_deferral(editor_.get_record(), view.target) != nullptr) throw table_not_ready_error();
  }

  void create_view(view_record& view, const std::string& body) {
    if (view.sql == body) return;
    require_not_deferred(view);
    if (view.sql.empty() || try_execute("CREATE OR REPLACE " + body).has_value()) {
      if (!view.sql.empty()) tables_.drop_dependent_views(view.target);
      tables_.create_schema(view.target.schema);
      tables_.release_generated_name(view.target);
      require_not_deferred(view);
      spdlog::debug("CREATE {}", body);
      if (const auto error = output_.try_writes(
              [&] { postgres::create_replicated_view(target_, view.target, "CREATE " + body); }, std::nullopt))
        throw untranslatable_error("a construct that PostgreSQL rejects (" + error->to_text() + ')');
      // A grant fails if its role has been dropped.
      for (const std::string& grant : std::exchange(view.grants, {})) try_execute(grant, {});
    }
    view.sql = body;
  }

  void translate_and_create(view_record& view) {
    if (view.definition.empty()) throw untranslatable_error("the SHOW VIEW privilege on the source");
    std::set<target_name> dependencies;
    relation translated = translate_view(view.definition, view.source.database, editor_.context.server,
                                         [&](const source_name& name) { return resolve_relation(name, dependencies); });
    std::vector<view_column> columns;
    for (auto& [name, column] : translated.columns) {
      columns.push_back({name, make_column_identifier(editor_.get_task().lower_names ? to_lower(name) : name),
                         column.kind, column.is_unordered});
      column.sql = quote_postgres_identifier(columns.back().target);
    }
    const std::string column_list =
        join(translated.columns, ", ", [](const auto& column) { return column.second.sql; });
    create_view(view, fmt::format("VIEW {} ({}) AS {}", view.target.to_sql(), column_list, translated.sql));
    view.reads = std::move(dependencies);
    view.columns = std::move(columns);
    view.problem.clear();
    translated.sql = view.target.to_sql();
    created_views_[view.source] = std::move(translated);
  }

  void replicate_view(view_record& view) {
    if (!visited_views_.insert(view.source).second) return;
    try {
      translate_and_create(view);
    } catch (const table_not_ready_error&) {
      waiting_views_.insert(view.source);
    } catch (const untranslatable_error& error) {
      if (!view.sql.empty()) tables_.drop_dependent_views(view.target);
      if (std::exchange(view.problem, error.what()) != error.what())
        spdlog::warn("view {} is not migrated: it needs {}", view.source.to_text(), view.problem);
    }
  }

  catalog_editor& editor_;
  table_planner& tables_;
  mysql::session& source_;
  postgres::session& target_;
  destination& output_;
  const std::function<void()>& apply_edit_;
  std::vector<view_record>& views_ = editor_.update_record().views;
  std::set<source_name> visited_views_;
  std::set<source_name> waiting_views_;
  std::map<source_name, relation> created_views_;
};

}  // namespace

void replicate_views(table_planner& tables, mysql::session& source, postgres::session& target, destination& output,
                     const std::function<void()>& apply_edit) {
  view_replicator(tables, source, target, output, apply_edit).replicate_all();
}

}  // namespace penstock
