#include "schema/postgres/partition_condition.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/postgres/literal.hpp"
#include "schema/postgres/table_mapper.hpp"
#include "schema/postgres/type_mapping.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

// Whether the target's values compare as the source's do, apart from collations and invalid dates.
bool has_comparable_values(const column_type& source, const target_column& column) {
  const target_type& type = column.type;
  if (column.computed) return false;
  if (source.kind == type_kind::integer) return is_integer(type.format) || type.format == wire_format::numeric;
  if (source.is_text()) return type.format == wire_format::text && !type.sql.starts_with("char(");
  if (source.kind == type_kind::year && source.length != 0) return false;
  const bool is_supported = source.is_datetime() || source.kind == type_kind::year || source.kind == type_kind::decimal;
  return is_supported && type.format == get_default_type(source, {}).format;
}

// Language-specific collations may distinguish, for example, I from i.
bool ignores_ascii_case(const std::string& collation) {
  static const RE2 pattern(R"((?:utf8mb[34]|ascii|latin1)_(?:general|unicode|unicode_520|0900_a[is]|uca1400_a[is])_ci)"
                           "|latin1_swedish_ci");
  return RE2::FullMatch(collation, pattern);
}

class condition_builder {
 public:
  // With `reads_null_as_zero_date`, NULL is the zero date also in columns where it may be a source NULL.
  condition_builder(const table_partitioning& partitioning, const source_table_entry& entry, const target_table& table,
                    const task_definition& task, const dialect& server, bool reads_null_as_zero_date)
      : partitioning_(partitioning) {
    const auto target_names = get_target_column_names(entry, task);
    const auto resolve_column = [&](const expression& node) -> std::optional<typed_sql> {
      if (node.kind != expression::form::column) return std::nullopt;
      const auto index = entry.source.find_column(node.text);
      const target_column* column = index ? table.find_column(target_names[*index]) : nullptr;
      if (column == nullptr || !has_comparable_values(entry.source.columns[*index].type, *column))
        throw untranslatable_error(fmt::format("column {}, which is dropped or converted", node.text));
      const source_column& source = entry.source.columns[*index];
      std::string sql = quote_postgres_identifier(column->name);
      if (source.type.is_datetime() && source.type.kind != type_kind::timestamp) date_columns.push_back(column->name);
      if (source.type.is_datetime() && task.zero_dates_as_null && (reads_null_as_zero_date || !source.nullable))
        sql = fmt::format("coalesce({}, '-infinity')", sql);
      return create_typed_column(sql, source.type, column->type);
    };
    for (const std::string& text : partitioning.expressions) {
      const expression root = parse_expression(text, server);
      const typed_sql translated = translate(root, resolve_column, server);
      operand& added = operands_.emplace_back('(' + translated.sql + ')');
      if (root.kind == expression::form::column) added.type = entry.source.column(root.text).type;
      if (!added.type.is_text()) continue;
      if (partitioning.method == partition_method::range) throw untranslatable_error("a range of strings");
      has_text = true;
      added.sql = fmt::format("({} COLLATE \"C\")", added.sql);
      if (ignores_ascii_case(added.type.collation)) added.sql = "lower" + added.sql;
    }
  }

  [[nodiscard]] std::string match_partitions(const std::vector<std::string>& names) const {
    return join(names, " OR ", [&](const std::string& name) {
      const auto& partitions = partitioning_.partitions;
      const auto partition =
          std::ranges::find_if(partitions, [&](auto& candidate) { return equal_ignoring_case(candidate.name, name); });
      if (partition == partitions.end()) throw untranslatable_error("subpartition " + name);
      if (partitioning_.method == partition_method::list)
        return partition->bounds.empty() ? match_unlisted_values() : match_members(*partition);
      std::string upper_bound = match_less_than(partition->bounds.at(0));
      if (partition == partitions.begin()) return upper_bound;
      return fmt::format("({} AND NOT {})", upper_bound, match_less_than(std::prev(partition)->bounds.at(0)));
    });
  }

  [[nodiscard]] std::string match_unlisted_values() const {
    const auto match = [&](const table_partition& partition) { return match_members(partition); };
    return fmt::format("(({}) IS NOT TRUE)", join(partitioning_.partitions, " OR ", match));
  }

  std::vector<std::string> date_columns;
  bool has_text = false;

 private:
  struct operand {
    std::string sql;
    column_type type;  // integer, unless the expression is a column
  };

  static std::string format_bound(const partition_bound& bound, const column_type& type) {
    if (type.is_number() && bound.kind == bound_kind::integer) return bound.text;
    if (type.is_text() && bound.kind == bound_kind::text && !bound.text.contains('\0'))
      return quote_postgres_string(ignores_ascii_case(type.collation) ? to_lower(bound.text) : bound.text);
    if (type.is_datetime() && bound.kind == bound_kind::text) {
      static const RE2 compact_date(R"(^(\d{4})(\d\d)(\d\d)$)");
      source_column column{.type = type, .default_value = {default_kind::text, bound.text}};
      RE2::Replace(&column.default_value.text, compact_date, R"(\1-\2-\3)");
      if (const auto constant = constant_value::from_default(column)) {
        const auto datetime = std::get<datetime_value>(constant->get());
        if (datetime.is_zero()) return "'-infinity'";
        if (datetime.to_unix_days())
          return quote_postgres_string(to_text(datetime, type.scale, type.kind != type_kind::date));
      }
    }
    throw untranslatable_error("a bound whose value is not known exactly");
  }

  // Compares tuples with NULL as the lowest value. The result is never NULL.
  [[nodiscard]] std::string match_less_than(const bound_tuple& bounds, std::size_t index = 0) const {
    if (bounds[index].kind == bound_kind::max_value) return "true";
    const std::string& sql = operands_[index].sql;
    const std::string bound = format_bound(bounds[index], operands_[index].type);
    const std::string tie = index + 1 == bounds.size()
                                ? ""
                                : fmt::format(" OR ({} = {} AND {})", sql, bound, match_less_than(bounds, index + 1));
    return fmt::format("({0} IS NULL OR {0} < {1}{2})", sql, bound, tie);
  }

  [[nodiscard]] std::string match_members(const table_partition& partition) const {
    if (partition.bounds.empty()) return "false";
    const auto match_member = [&](const bound_tuple& member) {
      std::vector<std::string> terms;
      for (std::size_t i = 0; i < member.size(); ++i) {
        terms.push_back(operands_[i].sql + (member[i].kind == bound_kind::null
                                                ? " IS NULL"
                                                : " = " + format_bound(member[i], operands_[i].type)));
      }
      return join(terms, " AND ");
    };
    return '(' + join(partition.bounds, " OR ", match_member) + ')';
  }

  const table_partitioning& partitioning_;
  std::vector<operand> operands_;
};

}  // namespace

partition_condition build_partition_condition(const table_partitioning& partitioning,
                                              const std::vector<std::string>& names, const source_table_entry& entry,
                                              const target_table& table, const task_definition& task,
                                              const dialect& server) {
  const condition_builder builder(partitioning, entry, table, task, server, false);
  partition_condition condition{.sql = builder.match_partitions(names), .date_columns = builder.date_columns};
  // A string that is not spelled as in any list may equal a member under the source's collation.
  if (builder.has_text) condition.ambiguous_rows.push_back(builder.match_unlisted_values());
  const std::string alternative =
      condition_builder(partitioning, entry, table, task, server, true).match_partitions(names);
  if (alternative != condition.sql)
    condition.ambiguous_rows.push_back(fmt::format("(({}) IS TRUE) <> (({}) IS TRUE)", condition.sql, alternative));
  return condition;
}

}  // namespace penstock
