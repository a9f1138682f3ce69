#include "schema/translate/aggregates.hpp"

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/collation.hpp"
#include "schema/translate/comparisons.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"
#include "schema/translate/result_type.hpp"

namespace penstock {
namespace {

using enum sql_class;

// GROUP_CONCAT sorts NULL as if it were 0, the zero date or the empty string.
typed_sql replace_null_with_empty(const typed_sql& value) {
  if (value.is_datetime()) return wrap_operand("coalesce($0, '-infinity')", value);
  if (value.constant || (!value.is_number() && value.kind != text && value.kind != time)) return value;
  if (value.is_enum_or_set()) return wrap_operand("coalesce($0, 0)", convert_to_ordinal(value));
  if (value.kind == boolean) return wrap_operand("coalesce($0, false)", value);
  return wrap_operand(value.kind == text ? "coalesce($0, '')" : "coalesce($0, '0')", value);
}

class aggregate_translator {
 public:
  aggregate_translator(const aggregate_call& call, const select_block& block, const translation_scope& scope,
                       const dialect& server)
      : call_(call), block_(block), scope_(scope), server_(server) {
    for (const expression& argument : call.arguments) arguments_.push_back(translate(argument, scope, server));
    if (call.window) window_.sql = format_window(*call.window);
  }

  [[nodiscard]] typed_sql translate_call() const {
    const std::string& name = call_.name;
    if (is_one_of(name, "row_number rank dense_rank")) return apply_pattern(name + "()$0", integer, {window_});
    if (is_one_of(name, "percent_rank cume_dist")) return apply_pattern(name + "()$0", real, {window_});
    if (arguments_.empty()) return apply_pattern(name + "(*)$0", integer, {window_});
    if (name == "count") return translate_count();
    if (name == "ntile")
      return apply_pattern("ntile($0::int)$1", integer, {convert_to(arguments_[0], integer), window_});
    if (name == "group_concat" && !call_.window) return translate_group_concat();
    if (is_one_of(name, "min max")) return translate_extreme();
    if (is_one_of(name, "lag lead first_value last_value nth_value")) return translate_navigation();
    if (name.starts_with("bit_") || name.starts_with("json_") || name == "group_concat")
      throw untranslatable_error(name + "()");
    return translate_statistic();
  }

 private:
  [[nodiscard]] std::string format_order_by(const std::vector<sort_key>& keys, bool is_null_empty = false) const {
    const auto format_key = [&](const sort_key& key) {
      const typed_sql value = translate(key.value, scope_, server_);
      return format_order_item(is_null_empty ? replace_null_with_empty(value) : value, key.descending);
    };
    return keys.empty() ? "" : " ORDER BY " + join(keys, ", ", format_key);
  }

  [[nodiscard]] std::string format_window(window_clause window) const {
    for (std::size_t depth = 0; !window.base.empty(); ++depth) {
      if (!block_.windows.contains(window.base) || depth > block_.windows.size())
        throw untranslatable_error("window " + window.base);
      const window_clause& base = block_.windows.at(window.base);
      window = {base.base, window.partition.empty() ? base.partition : window.partition,
                window.order.empty() ? base.order : window.order, window.frame.empty() ? base.frame : window.frame};
    }
    const std::string keys = join(window.partition, ", ", [&](const expression& key) {
      return build_grouping_key(translate(key, scope_, server_)).sql;
    });
    return fmt::format(" OVER ({}{}{}{})", keys.empty() ? "" : "PARTITION BY ", keys, format_order_by(window.order),
                       window.frame);
  }

  [[nodiscard]] typed_sql translate_count() const {
    if (!call_.is_distinct) return apply_pattern("count($0)$1", integer, {arguments_[0], window_});
    operand_list keys;
    for (const typed_sql& argument : arguments_) keys.push_back(build_grouping_key(argument));
    return apply_pattern("count(DISTINCT ($0)) FILTER (WHERE num_nulls($0) = 0)$1", integer,
                         {join_operands(keys, ", "), window_});
  }

  [[nodiscard]] typed_sql translate_group_concat() const {
    const typed_sql item = convert_to(translate_function({"concat", arguments_, server_}), text);
    std::vector<sort_key> order = call_.order;
    for (sort_key& key : order) {
      const auto position =
          key.value.kind == expression::form::number ? parse_number<std::size_t>(key.value.text) : std::nullopt;
      if (position && *position >= 1 && *position <= call_.arguments.size()) key.value = call_.arguments[*position - 1];
    }
    // PostgreSQL's DISTINCT would require the ORDER BY to equal the argument.
    const std::string_view pattern =
        call_.is_distinct ? "(SELECT string_agg(v, $1 ORDER BY n) FROM (SELECT DISTINCT ON ($3) v, n FROM "
                            "unnest(array_agg($0::text$2)) WITH ORDINALITY u(v, n) ORDER BY $3, n) firsts)"
                          : "string_agg($0, $1$2)";
    typed_sql result = apply_pattern(pattern, text,
                                     {item,
                                      quote_operand(call_.separator),
                                      {.sql = format_order_by(order, true)},
                                      build_collation_key({.sql = "v"}, item.collation, key_purpose::equality)});
    result.is_unordered = result.is_unordered || order.empty();
    return result;
  }

  [[nodiscard]] typed_sql translate_extreme() const {
    operand_list operands{round_to_display_scale(arguments_[0])};
    const typed_sql type = unify_alternatives(operands);
    if (type.kind >= json) throw untranslatable_error(call_.name + "() of JSON or of an opaque type");
    operands.push_back(window_);
    std::string pattern = call_.name + "($0)$1";
    if (type.kind == bytes) pattern = fmt::format(R"(decode({}(encode($0, 'hex') COLLATE "C")$1, 'hex'))", call_.name);
    if (type.kind == text) {
      // Aggregates the sort key with the value appended, after a separator that sorts first.
      operands.push_back(build_collation_key(operands[0], type.collation, key_purpose::ordering));
      pattern = fmt::format(R"(substring({}(($2 || chr(1) || $0) COLLATE "C")$1 COLLATE "default", '\u0001(.*)'))",
                            call_.name);
    }
    return assign_type(apply_pattern(pattern, other, operands), type);
  }

  [[nodiscard]] typed_sql translate_statistic() const {
    typed_sql number = convert_to_number(arguments_[0], server_);
    const std::string_view distinct = call_.is_distinct ? "DISTINCT " : "";
    const auto aggregate = [&](std::string_view name) { return fmt::format("{}({}$0)$1", name, distinct); };
    if (number.kind == real || !is_one_of(call_.name, "sum avg")) {
      std::string name = is_one_of(call_.name, "std stddev") ? "stddev_pop" : call_.name;
      if (name == "variance") name = "var_pop";
      const typed_sql input = convert_to(number, real);
      typed_sql result = apply_pattern(aggregate(name), real, {input, window_});
      result.has_fixed_scale = input.has_fixed_scale && name == "sum";
      result.scale = input.scale;
      return result;
    }
    number = convert_to(number, decimal);
    // These accumulate in a temporary table, whose column has the display scale.
    if (call_.is_distinct || !block_.groups.empty()) number = round_to_display_scale(number);
    typed_sql sum =
        assign_type(apply_pattern(aggregate("sum"), decimal, {number, window_}), wrap_operand("$0", number));
    if (call_.name == "sum") return sum;
    return divide_decimals(sum, apply_pattern(aggregate("count"), integer, {number, window_}));
  }

  // The arguments are a value, then optionally an offset and a default.
  [[nodiscard]] typed_sql translate_navigation() const {
    operand_list operands{round_to_display_scale(arguments_[0])};
    if (arguments_.size() > 2) operands.push_back(arguments_[2]);
    const typed_sql type = unify_alternatives(operands);
    // PostgreSQL 13 requires the default to have exactly the type of the value.
    if (operands.size() > 1) {
      for (typed_sql& operand : operands) operand.sql += get_uniform_cast(type);
    }
    if (arguments_.size() > 1)
      operands.insert(operands.begin() + 1, wrap_operand("$0::int", convert_to(arguments_[1], integer)));
    return assign_type(apply_pattern(call_.name + "($0)$1", other, {join_operands(operands, ", "), window_}), type);
  }

  const aggregate_call& call_;
  const select_block& block_;
  const translation_scope& scope_;
  const dialect& server_;
  operand_list arguments_;
  typed_sql window_{.reads_row = true};  // the OVER clause, or empty
};

}  // namespace

std::string format_order_item(const typed_sql& value, bool descending) {
  return build_sorting_key(value).sql + (descending ? " DESC NULLS LAST" : " NULLS FIRST");
}

typed_sql translate_aggregate(const aggregate_call& call, const select_block& block, const translation_scope& scope,
                              const dialect& server) {
  return aggregate_translator(call, block, scope, server).translate_call();
}

}  // namespace penstock
