#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "schema/postgres/literal.hpp"
#include "sync/capture/change_encoder.hpp"
#include "sync/capture/filter_evaluator.hpp"
#include "sync/capture/merge_table_detector.hpp"
#include "sync/capture/table_bindings.hpp"
#include "sync/capture/virtual_column_evaluator.hpp"
#include "sync/runtime/task_context.hpp"

namespace penstock {

struct extraction_result {
  std::size_t row_count = 0;  // 0 unless the event's table accepts changes
  std::vector<reload_cause> reload_causes;
};

// Converts row events to changes: decodes and filters the rows, passes them to an encoder, and adds the foreign key
// cascades, which the binlog omits.
class change_extractor {
 public:
  change_extractor(task_context& task, mysql::session& source, std::unique_ptr<change_encoder> encoder)
      : task_(task),
        encoder_(std::move(encoder)),
        bindings_(task.source.sql_dialect),
        filter_evaluator_(source),
        virtual_columns_(source, task.source.sql_dialect),
        merge_tables_(source, task.source.sql_dialect) {}

  void set_routes(std::shared_ptr<const routing_table> routes);
  table_bindings& get_bindings() { return bindings_; }

  // Appends the changes of `rows` to `out`. `upcoming` holds the buffered raw events after it, and is used to batch
  // filter evaluation. Throws malformed_data_error and user_error.
  [[nodiscard]] extraction_result extract_changes(const mysql::event::rows& rows, binlog_coordinate transaction_start,
                                                  std::string_view upcoming, byte_buffer& out);

 private:
  using image = mysql::row_image;

  // Both return the reason why the row cannot be replayed, if there is one. `after` may point into `defaults`
  // afterwards.
  std::optional<reload_cause> extract_row(const route& table, image* before, image* after,
                                          std::vector<constant_value>& defaults);
  std::optional<reload_cause> extract_update(const route& table, const image& before, const image& after);
  // Sets absent columns to their constant defaults, which `storage` owns.
  static void fill_defaults(const table_plan& plan, image& inserted, std::vector<constant_value>& storage);

  void extract_cascades(const route& parent, const image& before, const image* after);
  void extract_cascade(const route& parent, const cascade_link& link, change_kind action, const image& before,
                       const image* after);
  // Whether the child rows that reference `parent_row`, or NULL if it is null, match the key condition of `link`.
  bool matches_key_condition(const cascade_link& link, const image* parent_row);
  // Adds `cause` for the child of `link` and for the tables below it.
  void reload_descendants(const cascade_link& link, const std::string& cause);
  bool matches_row(const table_plan& plan, const image& row);
  // Returns false if `row` has a session-dependent virtual column, but not its operands.
  bool recompute_virtual_columns(const table_plan& plan, image& row);
  // Calls `on_row`, until it returns false, with the images of relevant tables in the rest of this event and in the
  // buffered events. Stops at the next statement, which may change a table's definition.
  void visit_upcoming_rows(const std::function<bool(const route&)>& is_relevant,
                           const std::function<bool(const table_plan&, const image&)>& on_row);

  task_context& task_;
  std::unique_ptr<change_encoder> encoder_;
  table_bindings bindings_;
  remote_filter_evaluator filter_evaluator_;
  virtual_column_evaluator virtual_columns_;
  merge_table_detector merge_tables_;
  std::array<image, 2> images_;

  // State of the current extract_changes() call.
  const mysql::event::rows* rows_ = nullptr;
  std::string_view upcoming_;
  std::size_t row_index_ = 0;
  bool recomputes_virtual_columns_ = false;
  binlog_coordinate transaction_start_;
  byte_buffer* out_ = nullptr;
  std::vector<reload_cause> reload_causes_;
};

}  // namespace penstock
