#pragma once

#include <functional>
#include <map>
#include <optional>

#include "schema/catalog/archive_planner.hpp"
#include "schema/catalog/definition_tracker.hpp"
#include "schema/ddl/statement.hpp"
#include "sync/capture/change_extractor.hpp"
#include "sync/capture/reach_analyzer.hpp"
#include "sync/load/load_scheduler.hpp"
#include "sync/pipeline/batch_queue.hpp"
#include "sync/pipeline/deferral_manager.hpp"
#include "sync/pipeline/pipeline_startup.hpp"

namespace penstock {

// A load has failed for a table that the current modification added or changed.
struct modification_failure : user_error {
  using user_error::user_error;
};

// The rules send a table to a target database that has no pipeline yet.
struct missing_pipeline_error : std::exception {
  explicit missing_pipeline_error(std::string database) : name(std::move(database)) {}
  std::string name;
};

// The only code that changes a pipeline's catalog. For each change it waits at a barrier until all earlier rows are
// written, calls a planner, and executes the resulting catalog_edit. The edit commits with the checkpoint: at once
// between source transactions, and otherwise with the open one. For the thread that processes the binlog.
class catalog_coordinator {
 public:
  // Makes the first edit. `databases` are the target databases that have a pipeline.
  catalog_coordinator(pipeline_components components, pipeline_startup startup, std::set<std::string> databases,
                      bool is_paused);

  // For binlog events.
  void handle_statement(const mysql::event::query& query, const position& transaction_start);
  // Must precede the extraction of each row event while has_reloading_archives().
  void record_archive_rows(const source_name& name, const mysql::event::rows& rows);
  [[nodiscard]] bool has_reloading_archives() const { return has_reloading_archives_; }
  void handle_reload_causes(const std::vector<reload_cause>& causes);
  void reload_all_tables(const std::string& cause);

  // The rest only between source transactions.

  // Applies a changed task definition and new reload requests.
  void reconcile_desired_state(const state::task_record& desired_state);
  // Commits all processed events. Loads stop, or keep their snapshots and block. Views are not refreshed while paused.
  void set_paused(bool is_paused);
  // Completes, resumes and starts loads. A failed one is retried if the task isolates failures, and otherwise throws
  // user_error.
  void advance_loads();
  // Whether advance_loads may have work, because the catalog has changed or replication has reached `position`.
  [[nodiscard]] bool needs_advance(binlog_coordinate position) const {
    return has_new_edit_ || (next_high_watermark_ && position >= *next_high_watermark_);
  }

  // Whether a failed load or a deferral is due for another attempt.
  [[nodiscard]] bool has_due_retries();

  [[nodiscard]] const catalog_editor& get_editor() const { return editor_; }

 private:
  struct failed_load {
    std::chrono::steady_clock::time_point due_time;  // to resume it or, once resumed, to clear its error
    bool is_resumed = false;
    std::string logged_error;
  };

  void edit_catalog(const std::function<void(table_planner&)>& plan, rejection_policy policy = rejection_policy::fail);
  void apply_planned_edit();
  std::vector<listed_object> list_source_objects(const selection& rules);
  void plan_startup(table_planner& tables, const pipeline_startup& startup);
  void handle_merge_table_truncate(const source_name& name);
  void log_ddl(const std::vector<source_name>& names, const source_statement& statement);
  void plan_full_reload(const std::string& cause);
  void plan_requested_reloads(const state::task_record& desired_state);

  // statement_coordination.cpp
  reach_analyzer create_reach_analyzer();
  void handle_statement_write(const source_statement& text, const statement_reach& reach);
  // Reads the definitions of `names` again, or those of all tables if it is empty, and reloads them.
  void handle_inexact_ddl(const source_statement& text, const std::vector<source_name>& names);
  void record_archive_ddl(const source_statement& text, const ddl_statement& statement);
  void update_archive_gaps(const std::map<object_id, archive_write>& writes);
  void drain_archive_backlog(load_id canceled);

  // load_coordination.cpp
  void complete_loads(const std::vector<std::shared_ptr<load>>& finished);
  void resume_loads();
  void read_missing_definitions();
  void start_loads();
  std::set<object_id> prepare_tables(table_planner& tables, const std::set<object_id>& accepted);
  std::vector<state::load_record> create_loads(const std::set<object_id>& loaded);
  void count_load_start(object_id id);
  void handle_load_failures();

  pipeline_components parts_;
  std::set<std::string> databases_;
  catalog_editor editor_;
  definition_tracker definitions_{editor_};
  reach_analyzer reach_analyzer_ = create_reach_analyzer();
  deferral_manager deferrals_{parts_, editor_};
  rejection_policy rejection_policy_ = rejection_policy::fail;  // of the open edit

  bool is_paused_;
  bool has_new_edit_ = false;
  bool has_reloading_archives_ = true;  // until the first edit has checked
  bool has_stopped_loads_ = true;
  std::optional<binlog_coordinate> next_high_watermark_;
  binlog_coordinate views_position_;            // the views were read from the source at or before it
  std::set<object_id> redefined_sources_;       // of the open edit
  std::map<object_id, int> load_start_counts_;  // since each table was last streaming
  bool is_source_event_ = true;  // the open edit comes from the binlog, so a table that stops streaming lacks a commit
  std::map<load_id, failed_load> failed_loads_;
  std::map<object_id, source_table> undecodable_definitions_;
};

}  // namespace penstock
