#include "sync/capture/change_extractor.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "connectors/mysql/binlog/transaction_event.hpp"
#include "sync/capture/row_images.hpp"

namespace penstock {
namespace {

using image = mysql::row_image;
using action = mysql::event::rows::action;

bool has_key(const table_plan& plan, const image& row) {
  return row.is_complete || std::ranges::all_of(plan.key, [&](std::size_t i) {
           return !plan.fields[i].encoder || row.present[plan.fields[i].source] != 0;
         });
}

bool has_remote_filter(const route& table) { return table.plan->filter && !table.plan->filter->is_local(); }

}  // namespace

void change_extractor::set_routes(std::shared_ptr<const routing_table> routes) {
  merge_tables_.set_routes(*routes);
  bindings_.set_routes(std::move(routes));
  filter_evaluator_.clear_cache();
  virtual_columns_.clear_cache();
}

extraction_result change_extractor::extract_changes(const mysql::event::rows& rows, binlog_coordinate transaction_start,
                                                    std::string_view upcoming, byte_buffer& out) {
  const table_binding& binding = bindings_.at(rows.table);
  if (binding.to == nullptr) {
    extraction_result result;
    for (const object_id base_table : merge_tables_.find_base_tables(rows.table, binding))
      result.reload_causes.push_back({base_table, "it may have been written through a MERGE table"});
    return result;
  }
  if (binding.decoder && binding.to->plan->source.engine == "blackhole") return {};
  const route& table = *binding.to;
  if (!binding.decoder) return {.reload_causes = {{table.id, binding.mismatch, true}}};
  rows_ = &rows;
  upcoming_ = upcoming;
  transaction_start_ = transaction_start;
  out_ = &out;
  row_index_ = 0;
  struct row_consumer {
    const route* table = nullptr;  // null if it takes no rows
    bool recomputes_virtual_columns = false;
    std::vector<constant_value> defaults;
  };
  const auto create_consumer = [&](const route& consumer) {
    return consumer.accepts_changes() ? row_consumer{&consumer, virtual_columns_.applies_to(*consumer.plan)}
                                      : row_consumer{};
  };
  std::array consumers{create_consumer(table), table.key_table
                                                   ? create_consumer(bindings_.get_routes()->at(*table.key_table))
                                                   : row_consumer{}};
  for_each_row(rows, *binding.decoder, images_, [&](image* before, image* after) {
    // In a system-versioned table, only current rows are replicated.
    if (before != nullptr && before->is_history) before = nullptr;
    if (after != nullptr && after->is_history) after = nullptr;
    for (row_consumer& consumer : consumers) {
      if (consumer.table == nullptr) continue;
      recomputes_virtual_columns_ = consumer.recomputes_virtual_columns;
      if (auto cause = extract_row(*consumer.table, before, after, consumer.defaults)) {
        reload_causes_.push_back(std::move(*cause));
        consumer.table = nullptr;
      }
    }
    if (before != nullptr && rows.cascades && !table.children.empty()) extract_cascades(table, *before, after);
    ++row_index_;
    return true;
  });
  if (table.accepts_changes()) {
    task_metrics& metrics = task_.metrics;
    auto& counter = rows.what == action::insert ? metrics.rows_inserted : metrics.rows_updated;
    (rows.what == action::remove ? metrics.rows_deleted : counter).fetch_add(row_index_, std::memory_order_relaxed);
    metrics.bytes_streamed.fetch_add(rows.data.size(), std::memory_order_relaxed);
  }
  return {table.accepts_changes() ? row_index_ : 0, std::exchange(reload_causes_, {})};
}

void change_extractor::fill_defaults(const table_plan& plan, image& inserted, std::vector<constant_value>& storage) {
  storage.reserve(plan.source.columns.size());
  for (std::size_t i = 0; i < plan.source.columns.size(); ++i) {
    if (inserted.present[i] != 0) continue;
    const source_column& column = plan.source.columns[i];
    const auto constant = constant_value::from_default(column);
    if (!constant || !column.generated.empty() || column.auto_increment) continue;
    inserted.values[i] = storage.emplace_back(*constant).get();
    // The default is UTF-8 text, so it is usable only if its bytes are the same in the column's character set.
    const auto* text = std::get_if<std::string_view>(&inserted.values[i]);
    const bool is_ascii_incompatible = is_one_of(column.type.charset, "ucs2 utf16 utf16le utf32 swe7");
    const auto has_same_encoding = [&](char character) {
      return column.type.charset.starts_with("utf8") || (character > 0 && !is_ascii_incompatible);
    };
    inserted.present[i] =
        static_cast<char>(text == nullptr || !column.type.is_text() || std::ranges::all_of(*text, has_same_encoding));
  }
}

std::optional<reload_cause> change_extractor::extract_row(const route& table, image* before, image* after,
                                                          std::vector<constant_value>& defaults) {
  const table_plan& plan = *table.plan;
  if (plan.restores_deleted_rows && before != nullptr && after == nullptr && before->is_complete)
    std::swap(before, after);
  if (before != nullptr) recompute_virtual_columns(plan, *before);
  if (before != nullptr && after != nullptr) {
    if (!plan.settings.applies(dml_kind::update)) return std::nullopt;
    if (!recompute_virtual_columns(plan, *after)) return reload_cause{table.id, missing_values_cause};
    if (plan.is_key_table && !any_may_differ(*before, *after, plan.read_columns)) return std::nullopt;
    return extract_update(table, *before, *after);
  }
  const image* row = before != nullptr ? before : after;
  if (row == nullptr || !plan.settings.applies(before != nullptr ? dml_kind::remove : dml_kind::insert))
    return std::nullopt;
  defaults.clear();
  if (after != nullptr && !after->is_complete) fill_defaults(plan, *after, defaults);
  const bool has_values = before != nullptr
                              ? has_key(plan, *before)
                              : recompute_virtual_columns(plan, *after) && has_columns(*after, plan.read_columns);
  if (!has_values || (plan.filter && !has_columns(*row, plan.filter->get_columns())))
    return reload_cause{table.id, missing_values_cause};
  if (!matches_row(plan, *row)) return std::nullopt;
  return encoder_->encode_change({table, before, after, transaction_start_}, *out_);
}

// A row that enters the filter is an insert, and one that leaves it is a delete.
std::optional<reload_cause> change_extractor::extract_update(const route& table, const image& before,
                                                             const image& after) {
  const table_plan& plan = *table.plan;
  if (!has_key(plan, before) || after.lacks_base_document ||
      (plan.filter && !has_columns(before, plan.filter->get_columns())))
    return reload_cause{table.id, missing_values_cause};
  const bool old_row_matches = matches_row(plan, before);
  const bool new_row_matches = plan.filter && any_may_differ(before, after, plan.filter->get_columns())
                                   ? matches_row(plan, after)
                                   : old_row_matches;
  if (!new_row_matches && (!old_row_matches || plan.settings.ignores_deletes())) return std::nullopt;
  return encoder_->encode_change(
      {table, old_row_matches ? &before : nullptr, new_row_matches ? &after : nullptr, transaction_start_}, *out_);
}

void change_extractor::extract_cascades(const route& parent, const image& before, const image* after) {
  for (const cascade_link& link : parent.children) {
    const auto kind = after == nullptr ? link.on_delete : link.on_update;
    if (!kind || (after != nullptr && !any_may_differ(before, *after, link.parent_columns))) continue;
    const bool has_parent_key = has_columns(before, link.parent_columns);
    if (has_parent_key &&
        std::ranges::any_of(link.parent_columns, [&](std::size_t i) { return is_null(before.values[i]); }))
      continue;
    if ((after == nullptr ? link.replays_delete : link.replays_update) && has_parent_key) {
      extract_cascade(parent, link, *kind, before, after);
    } else {
      reload_descendants(link, fmt::format("a cascade from {} cannot be replayed", parent.plan->source.name.to_text()));
    }
  }
}

void change_extractor::extract_cascade(const route& parent, const cascade_link& link, change_kind action,
                                       const image& before, const image* after) {
  const routing_table& routes = *bindings_.get_routes();
  if (!routes.applies(link, action)) return;
  const bool sets_null = action == change_kind::cascade_null;
  if (link.key_condition && action != change_kind::cascade_delete && !(sets_null && link.filter_rejects_null)) {
    const bool old_rows_match = matches_key_condition(link, &before);
    const bool new_rows_match = matches_key_condition(link, sets_null ? nullptr : after);
    if (!old_rows_match && new_rows_match) {
      reload_descendants(
          link, fmt::format("a cascade from {} may move rows into the filter of {}", parent.plan->source.name.to_text(),
                            link.key_condition->source.name.to_text()));
    }
    if (!old_rows_match) return;
    if (!new_rows_match) action = change_kind::cascade_delete;
  }
  if (auto cause =
          encoder_->encode_cascade({routes.at(link.child), link, action, before, after, transaction_start_}, *out_))
    reload_descendants(link, cause->cause);
}

bool change_extractor::matches_key_condition(const cascade_link& link, const image* parent_row) {
  image child_row;
  child_row.values.resize(link.key_condition->source.columns.size());
  for (const auto [child_column, parent_column] : std::views::zip(link.child_columns, link.parent_columns)) {
    if (parent_row != nullptr) child_row.values[child_column] = parent_row->values[parent_column];
  }
  return matches_row(*link.key_condition, child_row);
}

void change_extractor::reload_descendants(const cascade_link& link, const std::string& cause) {
  const routing_table& routes = *bindings_.get_routes();
  std::set<object_id> ids = routes.get_descendants(link.child);
  ids.insert(link.child);
  for (const object_id id : ids) {
    if (routes.at(id).accepts_changes() && !std::ranges::contains(reload_causes_, id, &reload_cause::object))
      reload_causes_.push_back({id, cause});
  }
}

bool change_extractor::matches_row(const table_plan& plan, const image& row) {
  if (!plan.filter) return true;
  if (plan.filter->is_local()) return plan.filter->matches_row(row.values);
  return filter_evaluator_.matches_row(plan, row.values, [this] {
    visit_upcoming_rows(has_remote_filter, [this](const table_plan& upcoming_plan, const image& upcoming_row) {
      return !has_columns(upcoming_row, upcoming_plan.filter->get_columns()) ||
             filter_evaluator_.enqueue_row(upcoming_plan, upcoming_row.values);
    });
  });
}

bool change_extractor::recompute_virtual_columns(const table_plan& plan, image& row) {
  if (!recomputes_virtual_columns_) return true;
  return virtual_columns_.recompute_row(plan, row, [this] {
    visit_upcoming_rows([this](const route& table) { return virtual_columns_.applies_to(*table.plan); },
                        [this](const table_plan& upcoming_plan, const image& upcoming_row) {
                          return virtual_columns_.enqueue_row(upcoming_plan, upcoming_row);
                        });
  });
}

void change_extractor::visit_upcoming_rows(const std::function<bool(const route&)>& is_relevant,
                                           const std::function<bool(const table_plan&, const image&)>& on_row) {
  std::array<image, 2> images;
  bool has_capacity = true;
  const auto visit_rows = [&](const mysql::event::rows& rows, const table_binding& binding, std::size_t skip_count) {
    if (binding.to == nullptr || !binding.decoder || !is_relevant(*binding.to)) return;
    const table_plan& plan = *binding.to->plan;
    for_each_row(rows, *binding.decoder, images, [&](const image* before, const image* after) {
      for (const image* row : {before, after}) {
        if (skip_count == 0 && row != nullptr) has_capacity = on_row(plan, *row) && has_capacity;
      }
      skip_count -= skip_count > 0 ? 1 : 0;
      return has_capacity;
    });
  };
  visit_rows(*rows_, bindings_.at(rows_->table), row_index_);
  table_bindings upcoming_bindings(task_.source.sql_dialect);
  upcoming_bindings.set_routes(bindings_.get_routes());
  try {
    for (byte_reader in(upcoming_); has_capacity && !in.empty();) {
      const auto event =
          mysql::parse_transaction_event(mysql::raw_event::read_from(in), task_.source.sql_dialect.is_mariadb);
      if (std::holds_alternative<mysql::event::query>(event)) return;
      if (const auto* map = std::get_if<mysql::event::table_map>(&event)) upcoming_bindings.add(*map);
      if (const auto* rows = std::get_if<mysql::event::rows>(&event))
        visit_rows(*rows, (upcoming_bindings.has(rows->table) ? upcoming_bindings : bindings_).at(rows->table), 0);
    }
  } catch (const malformed_data_error&) {  // NOLINT(bugprone-empty-catch): reported when the event is processed
  }
}

}  // namespace penstock
