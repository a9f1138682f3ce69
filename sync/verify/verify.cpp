#include "sync/verify/verify.hpp"

#include "connectors/mysql/charsets.hpp"
#include "connectors/postgres/introspection.hpp"
#include "sync/capture/source_schema.hpp"
#include "sync/runtime/parallel.hpp"
#include "sync/verify/view_comparison.hpp"

namespace penstock {
namespace {

struct comparison_job {
  comparison result;
  std::vector<const table_plan*> plans;
  const view_record* view = nullptr;
  bool ignores_extra_rows = false;
};

void mark_not_comparable(comparison& result, std::string reason) {
  result.result = comparison_result::not_comparable;
  result.note = std::move(reason);
}

// Shards that write the same columns share a job, so that their target table is read once.
std::deque<comparison_job> build_table_jobs(const std::string& database, const catalog& tables,
                                            const routing_table& routes) {
  std::deque<comparison_job> jobs;
  std::map<std::string, comparison_job*> jobs_by_signature;
  for (const auto& [id, source_entry] : tables.objects) {
    if (!source_entry.is_selected()) continue;
    const std::string name = source_entry.source.name.to_text();
    comparison_job job{.result = {.source = name,
                                  .sources = {name},
                                  .target = database + '.' + source_entry.settings.target.to_text()}};
    const table_plan* plan = routes.at(id).plan.get();
    if (source_entry.state != table_state::streaming) {
      job.result.result = comparison_result::different;
      job.result.note = "it has not been loaded; run the task";
    } else if (!source_entry.settings.applies(dml_kind::insert) || !source_entry.settings.applies(dml_kind::update)) {
      mark_not_comparable(job.result, "its dml setting excludes inserts or updates");
    } else {
      job.plans = {plan};
      job.ignores_extra_rows =
          plan->retains_rows || (plan->shard.empty() && tables.tables.at(source_entry.table).has_foreign_rows);
      const std::string signature =
          fmt::format("{} {} {} {}", job.result.target, postgres::format_column_names(postgres::get_all_fields(*plan)),
                      postgres::format_column_names(postgres::get_key_fields(*plan)), job.ignores_extra_rows);
      if (comparison_job* shared_job = jobs_by_signature[signature]) {
        shared_job->plans.push_back(plan);
        shared_job->result.sources.push_back(name);
        continue;
      }
      jobs_by_signature[signature] = &jobs.emplace_back(std::move(job));
      continue;
    }
    jobs.push_back(std::move(job));
  }
  for (comparison_job& job : jobs) {
    // Without a shard column, the rows of the other shards would count as extra.
    const bool lacks_shard_column = !job.plans.empty() && job.plans[0]->is_shared && job.plans[0]->shard.empty();
    if (lacks_shard_column && std::ranges::count(jobs, job.result.target,
                                                 [](const comparison_job& other) { return other.result.target; }) > 1)
      job.ignores_extra_rows = true;
  }
  return jobs;
}

// Without a runner, the source may have tables and columns that are not in the stored catalog.
void add_schema_differences(task_connections& connections, const std::string& database,
                            const state::stored_pipeline& stored, const routing_table& routes,
                            std::deque<comparison_job>& jobs) {
  const dialect& server = connections.get_server_info().sql_dialect;
  const selection rules(stored.record.definition, server.folds_table_names);
  const auto get_column_names = [](const source_table& table) {
    return table.columns | std::views::transform([](const source_column& column) { return to_lower(column.name); }) |
           std::ranges::to<std::set>();
  };
  for (const auto& [name, table] :
       introspect_source(connections.get_source(), connections.get_server_info(), rules, false).definitions) {
    if (!table) continue;
    const route* tracked = routes.find(server.normalize_name(name));
    if (tracked == nullptr || tracked->state == table_state::unselected) {
      const object_settings settings = rules.get_settings(name);
      if (settings.database != database || !settings.applies(ddl_kind::create_table)) continue;
      jobs.push_back({.result = {.source = name.to_text(),
                                 .sources = {name.to_text()},
                                 .target = database + '.' + settings.target.to_text(),
                                 .result = comparison_result::different,
                                 .note = "it is new on the source; run the task"}});
    } else if (tracked->plan && get_column_names(tracked->plan->source) != get_column_names(*table)) {
      for (comparison_job& job : jobs) {
        if (!std::ranges::contains(job.plans, tracked->plan.get())) continue;
        job.plans.clear();
        job.result.result = comparison_result::different;
        job.result.note = "its columns have changed on the source; run the task";
      }
    }
  }
}

void add_view_jobs(const std::string& database, const state::stored_pipeline& stored, const routing_table& routes,
                   std::deque<comparison_job>& jobs) {
  std::set<target_name> divergent_tables;
  for (const auto& [id, table] : routes.get_routes()) {
    if (table.plan && (table.plan->filter || table.plan->allows_row_mismatch || !table.plan->can_identify_source_rows))
      divergent_tables.insert(table.plan->table.name);
  }
  for (const view_record& view : stored.record.views) {
    comparison_job& job = jobs.emplace_back(
        comparison{view.source.to_text(), {view.source.to_text()}, database + '.' + view.target.to_text(), true});
    if (view.sql.empty()) {
      mark_not_comparable(job.result, view.problem.empty() ? "it does not exist on the target"
                                                           : "it is not migrated, because it needs " + view.problem);
    } else if (std::ranges::any_of(view.reads,
                                   [&](const target_name& name) { return divergent_tables.contains(name); })) {
      mark_not_comparable(job.result, "it reads a table whose rows differ because of the task's settings");
    } else {
      job.view = &view;
    }
  }
}

void run_job(comparison_context& context, comparison_job& job) {
  if (job.view != nullptr) compare_view(context, *job.view, job.result);
  if (job.plans.empty()) return;
  try {
    compare_table(context, table_scan(context.task, job.plans), job.ignores_extra_rows, job.result);
  } catch (const postgres::server_error& error) {
    job.result.result = comparison_result::different;
    job.result.note = error.what();
    job.result.note_has_row_data = true;
  } catch (const mysql::server_error& error) {
    throw user_error(error.add_context("cannot read " + job.result.source,
                                       "if it was just altered, run verify again after the task has caught up"));
  }
}

}  // namespace

verification compare_task(task_connections& connections, bool is_streaming) {
  const state::task_record record = connections.read_task_record();
  task_metrics metrics;
  task_context task{connections.spec, connections.get_server_info(), is_streaming, record.created_unix_seconds,
                    metrics};
  task.limiter.set_limits(connections.spec.tuning.rows_per_second, connections.spec.tuning.bytes_per_second);
  verification report;
  for (const std::string& database : record.databases) {
    const auto stored = connections.load_pipeline(database);
    if (!stored) throw precondition_error("the task has not started; run sync or migrate first");
    const target_features features = postgres::read_features(*connections.connect(database));
    const plan_context context{stored->record.definition, connections.get_server_info().sql_dialect, features,
                               mysql::create_charset_source(connections.get_source())};
    const auto routes =
        std::make_shared<const routing_table>(stored->tables, context, routing_table(), std::set<object_id>());
    std::deque<comparison_job> jobs = build_table_jobs(database, stored->tables, *routes);
    if (!is_streaming) add_schema_differences(connections, database, *stored, *routes, jobs);
    add_view_jobs(database, *stored, *routes, jobs);
    const postgres::endpoint server = connections.spec.target.with_database(database);
    run_in_parallel(jobs.size(), (get_worker_count(connections.spec.tuning) + 1) / 2, connections.stop,
                    [&](const std::stop_token& stop) {
                      const std::shared_ptr<comparison_context> worker(new comparison_context{
                          task, {connections.spec, stop}, {task, server, stop}, {server, stop}, routes, is_streaming});
                      return [&, worker](std::size_t index) { run_job(*worker, jobs[index]); };
                    });
    for (comparison_job& job : jobs) report.objects.push_back(std::move(job.result));
  }
  std::ranges::sort(report.objects, {}, &comparison::source);
  report.equal = !std::ranges::contains(report.objects, comparison_result::different, &comparison::result);
  return report;
}

}  // namespace penstock
