#include "connectors/postgres/merge_statements.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "connectors/postgres/field_arrays.hpp"
#include "schema/text.hpp"

namespace penstock::postgres {
namespace {

// In all statements, t is the target table and s is the staging table.
class merge_builder {
 public:
  merge_builder(const table_plan& plan, const target_name& staging)
      : plan_(plan), table_(plan.table.name.to_sql()), staging_(staging.to_sql()) {}

  [[nodiscard]] std::string build_delete_extra() const {
    return fmt::format("DELETE FROM {} t WHERE {}", table_, build_extra_condition());
  }

  [[nodiscard]] std::string build_insert_missing() const {
    return build_insert_all() + " WHERE " + build_missing_condition();
  }

  [[nodiscard]] std::string build_insert_all() const {
    return fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {} s", table_,
                       format_column_names(fields_), format_column_names(fields_, "s."), staging_);
  }

  // Rows may have swapped unique values, so all changed rows are deleted before the first is reinserted.
  [[nodiscard]] std::string build_move_changed() const {
    field_list unique;
    for (const std::size_t source : plan_.unique_key_columns)
      unique.push_back(&plan_.fields[plan_.find_field(source).value()]);
    std::string names = format_column_names(fields_);
    std::string values = format_column_names(fields_, "s.");
    for (const target_column& column : plan_.target_only_columns) {
      names += ", " + quote_postgres_identifier(column.name);
      values += ", t." + quote_postgres_identifier(column.name);
    }
    return fmt::format(
        "WITH deleted AS (DELETE FROM {0} t USING {1} s WHERE {2} AND {3} RETURNING {4}) INSERT INTO {0} ({5}) "
        "OVERRIDING SYSTEM VALUE SELECT * FROM deleted WHERE (SELECT count(*) FROM deleted) > 0",
        table_, staging_, build_key_equality(), build_difference_test(unique), values, names);
  }

  // Empty if the table has only key columns.
  [[nodiscard]] std::string build_update_changed() const {
    field_list non_key_fields = fields_;
    std::erase_if(non_key_fields, [&](const field_plan* field) { return std::ranges::contains(key_, field); });
    if (non_key_fields.empty()) return "";
    return fmt::format("UPDATE {} t SET ({}) = ROW({}) FROM {} s WHERE {} AND {}", table_,
                       format_column_names(non_key_fields), format_column_names(non_key_fields, "s."), staging_,
                       build_key_equality(), build_difference_test(non_key_fields));
  }

  [[nodiscard]] std::string build_delete_conflicts(const target_index& index) const {
    const std::string parts = join(index.parts, ", ", [](const index_part& part) { return part.to_sql(); });
    return fmt::format("DELETE FROM {0} t WHERE ({1}) IN (SELECT {1} FROM {2}){3}", table_, parts, staging_,
                       plan_.has_key
                           ? fmt::format(" AND NOT EXISTS (SELECT FROM {} s WHERE {})", staging_, build_key_equality())
                           : "");
  }

  // Empty unless a row's identity includes one of `unfilled`.
  [[nodiscard]] std::string build_fill(const field_list& unfilled) const {
    if (plan_.has_key && std::ranges::find_first_of(key_, unfilled) == key_.end()) return "";
    field_list known = fields_;
    std::erase_if(known, [&](const field_plan* field) { return std::ranges::contains(unfilled, field); });
    const auto build_numbering = [&](std::string_view alias) {
      const std::string image = known.empty() ? "''" : build_row_image(known, qualify_column_names(known, alias));
      return fmt::format("sha256({0}) digest, row_number() OVER (PARTITION BY sha256({0})) n", image);
    };
    return fmt::format(
        "UPDATE {0} u SET ({1}) = ROW({2}) FROM (SELECT t.tableoid part, t.ctid \"row\", {3} FROM {0} t WHERE {4} AND "
        "num_nonnulls({5}) = 0) old_rows JOIN (SELECT s.ctid \"row\", {6} FROM {7} s WHERE {8}) new_rows USING "
        "(digest, "
        "n) JOIN {7} f ON f.ctid = new_rows.row WHERE u.tableoid = old_rows.part AND u.ctid = old_rows.row",
        table_, format_column_names(unfilled), format_column_names(unfilled, "f."), build_numbering("t."),
        build_extra_condition(), format_column_names(unfilled, "t."), build_numbering("s."), staging_,
        build_missing_condition());
  }

  [[nodiscard]] std::string build_unmatched_test() const {
    return fmt::format("SELECT EXISTS (SELECT FROM {} t WHERE {}), EXISTS (SELECT FROM {} s WHERE {})", table_,
                       build_extra_condition(), staging_, build_missing_condition());
  }

 private:
  // Selects the rows of t that s lacks.
  [[nodiscard]] std::string build_extra_condition() const {
    if (plan_.has_key) {
      return fmt::format("{} AND NOT EXISTS (SELECT FROM {} s WHERE {})", build_shard_predicate(plan_, "t"), staging_,
                         build_key_equality());
    }
    return fmt::format("(t.tableoid, t.ctid) IN (SELECT part, row FROM {})",
                       build_surplus_query(table_, "tableoid part, ctid \"row\"", staging_));
  }

  // Selects the rows of s that t lacks.
  [[nodiscard]] std::string build_missing_condition() const {
    if (plan_.has_key) return fmt::format("NOT EXISTS (SELECT FROM {} t WHERE {})", table_, build_key_equality());
    return fmt::format("s.ctid IN (SELECT row FROM {})", build_surplus_query(staging_, "ctid \"row\"", table_));
  }

  [[nodiscard]] std::string build_key_equality() const {
    return join(key_, " AND ", [](const field_plan* field) {
      return fmt::format("t.{0} = s.{0}", quote_postgres_identifier(field->column.name));
    });
  }

  static std::string build_difference_test(const field_list& fields) {
    return build_row_image(fields, qualify_column_names(fields, "t.")) + " <> " +
           build_row_image(fields, qualify_column_names(fields, "s."));
  }

  // A FROM clause that selects the duplicates of each row in `table` beyond its count in `other_table`.
  [[nodiscard]] std::string build_surplus_query(const std::string& table, std::string_view row_id_columns,
                                                const std::string& other_table) const {
    const std::string digest = fmt::format("sha256({})", build_row_image(fields_, qualify_column_names(fields_, "r.")));
    return fmt::format(
        "(SELECT *, row_number() OVER (PARTITION BY digest) n FROM (SELECT {0}, {1} digest FROM {2} r WHERE {3}) a) a "
        "LEFT JOIN (SELECT {1} digest, count(*) copies FROM {4} r WHERE {3} GROUP BY 1) b USING (digest) WHERE n > "
        "coalesce(copies, 0)",
        row_id_columns, digest, table, build_shard_predicate(plan_, "r"), other_table);
  }

  const table_plan& plan_;
  std::string table_;
  std::string staging_;
  field_list fields_ = get_all_fields(plan_);
  field_list key_ = get_key_fields(plan_);
};

}  // namespace

std::vector<merge_statement> build_merge_statements(const table_plan& plan, const target_name& staging,
                                                    const std::set<dml_kind>& allowed, bool overwrites) {
  const merge_builder builder(plan, staging);
  const bool has_foreign_rows = !plan.can_identify_source_rows;
  if (has_foreign_rows && !overwrites) return {{builder.build_insert_all()}};
  std::vector<merge_statement> steps;
  if (allowed.contains(dml_kind::remove) && !has_foreign_rows) steps.push_back({builder.build_delete_extra()});
  for (const target_index& index : plan.table.indexes) {
    const auto is_staged = [&](const std::string& name) {
      return !std::ranges::contains(plan.target_only_columns, name, &target_column::name);
    };
    if (has_foreign_rows && index.unique && index.method == "btree" && std::ranges::all_of(index.columns, is_staged)) {
      steps.push_back({builder.build_delete_conflicts(index), true});
    }
  }
  if (plan.has_key && allowed.contains(dml_kind::update)) {
    if (!plan.unique_key_columns.empty()) steps.push_back({builder.build_move_changed(), has_foreign_rows});
    if (std::string update = builder.build_update_changed(); !update.empty())
      steps.push_back({std::move(update), has_foreign_rows});
  }
  if (allowed.contains(dml_kind::insert))
    steps.push_back({has_foreign_rows && !plan.has_key ? builder.build_insert_all() : builder.build_insert_missing()});
  return steps;
}

std::vector<std::string> build_fill_statements(const table_plan& plan, const target_name& staging,
                                               const std::vector<std::string>& unfilled_columns) {
  const merge_builder builder(plan, staging);
  std::vector<std::string> fills;
  field_list unfilled;
  // A row that was written between two ALTERs lacks only the later columns.
  for (const std::string& name : unfilled_columns | std::views::reverse) {
    const auto field =
        std::ranges::find(plan.fields, name, [](const field_plan& tested) { return tested.column.name; });
    if (field == plan.fields.end()) continue;
    unfilled.push_back(&*field);
    if (std::string fill = builder.build_fill(unfilled); !fill.empty()) fills.push_back(std::move(fill));
  }
  return fills;
}

std::string build_unmatched_rows_query(const table_plan& plan, const target_name& staging) {
  return merge_builder(plan, staging).build_unmatched_test();
}

}  // namespace penstock::postgres
