#include "sync/destinations/postgres/change_encoder.hpp"

#include "schema/plan/value_ambiguity.hpp"
#include "sync/capture/row_images.hpp"

namespace penstock {
namespace {

using image = mysql::row_image;

bool changes_key(const table_plan& plan, const image& before, const image& after) {
  return std::ranges::any_of(plan.key, [&](std::size_t i) {
    return plan.fields[i].encoder && may_differ(before, after, plan.fields[i].source);
  });
}

class postgres_change_encoder final : public change_encoder {
 public:
  explicit postgres_change_encoder(const task_context& task) : task_(task) {}

  std::optional<reload_cause> encode_change(const row_change& row, byte_buffer& out) override {
    const table_plan& plan = *row.table.plan;
    const std::size_t start = out.size();
    if (row.before != nullptr && row.after != nullptr && plan.has_key) {
      const bool has_new_key = changes_key(plan, *row.before, *row.after);
      // A concurrent copy may have missed the row under both its old and its new key.
      if (has_new_key && row.table.is_copying && !has_columns(*row.after, plan.read_columns))
        return reload_cause{plan.id, missing_values_cause};
      const bool is_move = has_new_key || any_may_differ(*row.before, *row.after, plan.unique_key_columns);
      append_row(is_move ? change_kind::move : change_kind::update, row, out);
    } else {
      if (row.after != nullptr && !has_columns(*row.after, plan.read_columns))
        return reload_cause{plan.id, missing_values_cause};
      // Without a key, the whole row identifies the row, so every update is a move.
      const change_kind kind = row.before != nullptr ? change_kind::move : change_kind::insert;
      append_row(row.after != nullptr ? kind : change_kind::remove, row, out);
    }
    if (!requires_snapshot_restart(row.table, out.view().substr(start))) return std::nullopt;
    return reload_cause{.object = plan.id,
                        .cause = "a key with a substituted or converted value changed during its load",
                        .has_ambiguous_key = true};
  }

  std::optional<reload_cause> encode_cascade(const cascade_change& cascade, byte_buffer& out) override {
    const table_plan& child = *cascade.child.plan;
    const cascade_link& link = cascade.link;
    const auto encode_references = [&](const image& parent_row, byte_buffer& fields) {
      for (const auto& [child_column, parent_column] : std::views::zip(link.child_columns, link.parent_columns)) {
        const field_plan& field = child.fields[child.find_field(child_column).value()];
        if (!encode_reference(child, field, parent_row.values[parent_column], fields)) return false;
      }
      return true;
    };
    byte_buffer key;
    byte_buffer replacement;
    if (!encode_references(cascade.parent_before, key)) return std::nullopt;  // no child row can reference this value
    if (cascade.action == change_kind::cascade_update && !encode_references(*cascade.parent_after, replacement))
      return reload_cause{child.id, "a cascading update sets a value that the target column may not be able to store"};
    if (is_ambiguous_reference(link, child, key.view()) || is_ambiguous_reference(link, child, replacement.view()))
      return reload_cause{child.id, "a cascade matches rows by a value that is substituted on the target"};
    append_change({.kind = cascade.action,
                   .link = link.foreign_key_index,
                   .object = child.id,
                   .at = cascade.transaction_start,
                   .key = key.view(),
                   .row = replacement.view()},
                  out);
    return std::nullopt;
  }

 private:
  void append_row(change_kind kind, const row_change& row, byte_buffer& out) {
    const table_plan& plan = *row.table.plan;
    const image* new_row = kind == change_kind::remove ? nullptr : row.after;
    const bool is_partial = new_row != nullptr && !has_columns(*new_row, plan.read_columns);
    append_header({.kind = kind, .is_partial = is_partial, .object = plan.id, .at = row.transaction_start}, out);
    append_part(out, [&] { encode_key(plan, (kind == change_kind::insert ? row.after : row.before)->values, out); });
    append_part(out, [&] {
      if (kind == change_kind::move) encode_key(plan, new_row->values, out);
    });
    append_part(out, [&] {
      if (new_row == nullptr) return;
      const encoding_options options{task_.stop_at_unfit_values.load(std::memory_order_relaxed),
                                     is_partial ? std::span<const char>(new_row->present) : std::span<const char>()};
      encode_row(plan, new_row->values, options, out, substitutions_);
    });
    for (const substituted_value& substitution : substitutions_) {
      // Without a key, substitutions cannot be deduplicated later, so an unchanged value is not recorded again.
      if (!plan.has_key && row.before != nullptr &&
          !may_differ(*row.before, *row.after, plan.source.get_column_index(substitution.column)))
        continue;
      byte_buffer encoded;
      append_substituted_value(substitution, encoded);
      append_change({.kind = change_kind::substituted_value,
                     .object = plan.id,
                     .at = row.transaction_start,
                     .row = encoded.view()},
                    out);
    }
    substitutions_.clear();
  }

  const task_context& task_;
  std::vector<substituted_value> substitutions_;
};

}  // namespace

std::unique_ptr<change_encoder> create_postgres_change_encoder(const task_context& task) {
  return std::make_unique<postgres_change_encoder>(task);
}

}  // namespace penstock
