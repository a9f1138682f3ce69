// Functions of dates and times. The zero date is -infinity on the target.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"

namespace penstock {
namespace {

using enum sql_class;

constexpr auto signatures = std::to_array<function_signature>({
    {"curdate current_date", "", date, "CURRENT_DATE", false},
    {"utc_date", "", date, "(now() AT TIME ZONE 'UTC')::date", false},
    {"utc_timestamp", "", datetime, "date_trunc('second', now() AT TIME ZONE 'UTC')", false},
    {"curtime current_time", "", time, "date_trunc('second', LOCALTIME::interval)", false},
    {"unix_timestamp", "", integer, "floor(extract(epoch FROM now()))::bigint", false},
    {"date", "m", date, "$0::date"},
    {"year", "m", integer, "(CASE WHEN NOT isfinite($0) THEN 0 ELSE extract(year FROM $0)::int END)"},
    {"quarter", "m", integer, "coalesce(extract(quarter FROM $0)::int, 0 * isfinite($0)::int)"},
    {"month", "m", integer, "coalesce(extract(month FROM $0)::int, 0 * isfinite($0)::int)"},
    {"day dayofmonth", "m", integer, "coalesce(extract(day FROM $0)::int, 0 * isfinite($0)::int)"},
    {"hour", "s", integer, "floor(abs(extract(epoch FROM $0)) / 3600)::int"},
    {"minute", "s", integer, "abs(extract(minute FROM $0))::int"},
    {"second", "s", integer, "floor(abs(extract(second FROM $0)))::int"},
    {"hour", "m", integer, "coalesce(extract(hour FROM $0)::int, 0 * isfinite($0)::int)"},
    {"minute", "m", integer, "coalesce(extract(minute FROM $0)::int, 0 * isfinite($0)::int)"},
    {"second", "m", integer, "coalesce(floor(extract(second FROM $0))::int, 0 * isfinite($0)::int)"},
    {"dayofyear", "M", integer, "extract(doy FROM $0)::int"},
    {"dayofweek", "M", integer, "(extract(dow FROM $0)::int + 1)"},
    {"weekday", "M", integer, "(extract(isodow FROM $0)::int - 1)"},
    {"monthname", "m", text, "to_char($0, 'FMMonth')", false},
    {"dayname", "M", text, "to_char($0, 'FMDay')", false},
    {"to_days", "D", integer, "($0 - '0001-01-01'::date + 366)"},
    {"to_seconds", "M", integer, "(extract(epoch FROM date_trunc('second', $0::timestamp))::bigint + 62167219200)"},
    {"datediff", "DD", integer, "($0 - $1)"},
    {"last_day", "m", date, "(date_trunc('month', nullif($0, '-infinity')) + '1 month -1 day')::date"},
});

struct interval_unit {
  std::string_view name;
  std::string_view interval;
  std::int64_t count_per_year;  // rounded up
};

constexpr auto interval_units = std::to_array<interval_unit>({{"microsecond", "1 microsecond", 31'622'400'000'000},
                                                              {"second", "1 second", 31'622'400},
                                                              {"minute", "1 minute", 527'040},
                                                              {"hour", "1 hour", 8784},
                                                              {"day", "1 day", 366},
                                                              {"week", "7 days", 53},
                                                              {"month", "1 month", 12},
                                                              {"quarter", "3 months", 4},
                                                              {"year", "1 year", 1}});

const interval_unit& find_interval_unit(const typed_sql& keyword) {
  const std::string& name = require_constant(keyword, "interval");
  const auto* unit = std::ranges::find(interval_units, name, &interval_unit::name);
  if (unit == interval_units.end()) throw untranslatable_error("the interval unit " + name);
  return *unit;
}

// Under interval arithmetic, MariaDB's COALESCE does not skip the zero date.
typed_sql convert_interval_start(typed_sql operand, const dialect& server) {
  if (server.is_mariadb) operand.nonzero_date_sql.reset();
  return exclude_zero_date(operand, datetime);
}

// The arguments are the start, the amount and the unit. A result outside the years 1 to 9999 is NULL.
typed_sql add_interval(const function_call& call) {
  const interval_unit& unit = find_interval_unit(call.arguments[2]);
  const typed_sql& amount = call.arguments[1];
  const bool is_integer = amount.kind <= integer || parse_number<std::int64_t>(amount.constant.value_or(""));
  if (!is_integer && (unit.name == "second" || !amount.is_number()))
    throw untranslatable_error(fmt::format("an interval in {}s that is not an integer", unit.name));
  const typed_sql& start = call.arguments[0];
  const bool is_date = start.kind == date || (start.kind == text && !start.constant.value_or("").contains(':'));
  const auto constant = parse_number<std::int64_t>(amount.constant.value_or(""));
  const std::int64_t limit = unit.count_per_year * 10'000;
  const bool is_small = constant && *constant > -limit / 4 && *constant < limit / 4;
  typed_sql count = convert_to(amount, integer);
  if (!is_small) count = wrap_operand("$0::bigint", clamp_number(count, std::to_string(-limit), std::to_string(limit)));
  // Multiplying an interval uses a double, which cannot hold every count of microseconds.
  const std::string interval = unit.name == "microsecond"
                                   ? "($1 / 1000000 * interval '1 second' + $1 % 1000000 * interval '1 microsecond')"
                                   : fmt::format("$1 * interval '{}'", unit.interval);
  // A multiple of 400 years keeps the calendar, and keeps a large subtraction inside PostgreSQL's range.
  const int offset_years = is_small ? 0 : 12'000;
  std::string pattern = fmt::format("$0{} {} {}", is_small ? "" : " + interval '12000 years'",
                                    call.name == "date_sub" ? '-' : '+', interval);
  const std::string lower_bound = is_small ? "'0001-12-31 23:59:59.999999 BC'" : "'12000-12-31 23:59:59.999999'";
  pattern = fmt::format("nullif(nullif(timestamp_smaller(timestamp_larger({0}, {1}), '{2}-01-01'), {1}), '{2}-01-01')",
                        pattern, lower_bound, offset_years + 10'000);
  if (!is_small) pattern = '(' + pattern + " - interval '12000 years')";
  typed_sql result = apply_pattern(pattern, datetime, {convert_interval_start(start, call.server), count});
  if (unit.name == "microsecond") result.scale = 6;
  return is_date && unit.count_per_year <= 366 ? convert_to(result, date) : result;
}

typed_sql translate_timestampdiff(const function_call& call) {
  const interval_unit& unit = find_interval_unit(call.arguments[0]);
  if (unit.name == "microsecond") throw untranslatable_error("timestampdiff() in microseconds");
  const operand_list bounds{exclude_zero_date(call.arguments[1], datetime),
                            exclude_zero_date(call.arguments[2], datetime)};
  if (unit.count_per_year <= 12) {
    return apply_pattern(
        fmt::format("((extract(year FROM age($1, $0)) * 12 + extract(month FROM age($1, $0)))::bigint / {})",
                    12 / unit.count_per_year),
        integer, bounds);
  }
  return apply_pattern(fmt::format("(extract(epoch FROM date_trunc('second', $1 - $0))::bigint / "
                                   "extract(epoch FROM interval '{}')::bigint)",
                                   unit.interval),
                       integer, bounds);
}

struct format_specifier {
  char letter;
  std::string_view pattern;                   // of to_char()
  std::optional<std::string_view> zero_text;  // for the zero date; absent if that makes the result NULL
};

constexpr auto format_specifiers = std::to_array<format_specifier>({{'Y', "YYYY", "0000"},
                                                                    {'y', "YY", "00"},
                                                                    {'m', "MM", "00"},
                                                                    {'c', "FMMM", "0"},
                                                                    {'d', "DD", "00"},
                                                                    {'e', "FMDD", "0"},
                                                                    {'H', "HH24", "00"},
                                                                    {'k', "FMHH24", "0"},
                                                                    {'h', "HH12", "12"},
                                                                    {'I', "HH12", "12"},
                                                                    {'l', "FMHH12", "12"},
                                                                    {'i', "MI", "00"},
                                                                    {'s', "SS", "00"},
                                                                    {'S', "SS", "00"},
                                                                    {'f', "US", "000000"},
                                                                    {'p', "AM", "AM"},
                                                                    {'M', "FMMonth", {}},
                                                                    {'b', "Mon", {}},
                                                                    {'W', "FMDay", {}},
                                                                    {'a', "Dy", {}},
                                                                    {'j', "DDD", {}},
                                                                    {'%', "\"%\"", "%"},
                                                                    {'T', "HH24:MI:SS", "00:00:00"},
                                                                    {'r', "HH12:MI:SS AM", "12:00:00 AM"}});

typed_sql translate_date_format(const function_call& call) {
  const std::string& format = require_constant(call.arguments[1], call.name);
  if (format.empty() || format.find_first_of("\"\\") != std::string::npos)
    throw untranslatable_error(fmt::format("the date format '{}'", format));
  std::string pattern;
  std::string zero_text;
  bool is_zero_null = false;
  for (std::size_t i = 0; i < format.size(); ++i) {
    if (format[i] != '%') {
      const std::string literal = format.substr(i, format.find('%', i) - i);
      pattern += '"' + literal + '"';
      zero_text += literal;
      i += literal.size() - 1;
      continue;
    }
    const auto* specifier = std::ranges::find(format_specifiers, format[++i], &format_specifier::letter);
    if (specifier == format_specifiers.end()) throw untranslatable_error(fmt::format("the date format '{}'", format));
    pattern.append(specifier->pattern).append("\"\"");
    zero_text += specifier->zero_text.value_or("");
    is_zero_null = is_zero_null || !specifier->zero_text;
  }
  typed_sql result =
      apply_pattern(is_zero_null ? "to_char($0, $1)" : "(CASE WHEN $0 = '-infinity' THEN $2 ELSE to_char($0, $1) END)",
                    text, {convert_to(call.arguments[0], datetime), quote_operand(pattern), quote_operand(zero_text)});
  result.is_immutable = false;
  result.coercibility = coercibility_level::literal;
  return result;
}

std::int64_t get_max_unix_seconds(const dialect& server) {
  if (server.is_mariadb) return server.version >= 110500 ? 4'294'967'295 : 2'147'483'647;
  return server.version >= 80028 ? 32'536'771'199 : 2'147'483'647;
}

// The whole seconds and the microseconds are extracted apart, because PostgreSQL 13 returns a double.
typed_sql extract_seconds(const typed_sql& value, bool keeps_fraction, const dialect& server) {
  const std::string seconds = "extract(epoch FROM date_trunc('second', $0))::bigint";
  if (!keeps_fraction || value.scale == 0) return apply_pattern(seconds, integer, {value});
  // MariaDB computes with six fractional digits, or with none for a whole second.
  const std::string microseconds = "extract(microseconds FROM $0)::int % 1000000";
  const std::string scale =
      server.is_mariadb ? fmt::format("6 * ({} <> 0)::int", microseconds) : std::to_string(value.scale);
  typed_sql result =
      apply_pattern(fmt::format("round({} + {} * 1e-6, {})", seconds, microseconds, scale), decimal, {value});
  result.scale = value.scale;
  result.max_internal_scale = 6;
  return result;
}

typed_sql translate_unix_timestamp(const function_call& call) {
  const typed_sql timestamp = convert_to(call.arguments[0], instant);
  const typed_sql seconds = extract_seconds(timestamp, true, call.server);
  const bool is_zero_outside = !call.server.is_mariadb || call.arguments[0].is_column_of(type_kind::timestamp);
  typed_sql result = assign_type(
      apply_pattern(fmt::format("(CASE WHEN $0 >= to_timestamp({}) AND $0 < to_timestamp({}) THEN $1{} END)",
                                call.server.is_mariadb ? 0 : 1, get_max_unix_seconds(call.server) + 1,
                                is_zero_outside ? " WHEN $0 IS NOT NULL THEN 0" : ""),
                    other, {timestamp, seconds}),
      seconds);

  result.is_immutable = false;
  return result;
}

typed_sql translate_from_unixtime(const function_call& call) {
  if (call.arguments[0].kind > integer) throw untranslatable_error("from_unixtime() of a value that is not an integer");
  typed_sql result = apply_pattern(fmt::format("(CASE WHEN $0 BETWEEN 0 AND {} THEN to_timestamp($0)::timestamp END)",
                                               get_max_unix_seconds(call.server)),
                                   datetime, {convert_to(call.arguments[0], integer)});
  result.is_immutable = false;
  return result;
}

}  // namespace

std::optional<typed_sql> translate_temporal_function(const function_call& call) {
  if (call.matches("now current_timestamp localtime localtimestamp sysdate", 0, 1)) {
    const auto scale =
        parse_number<std::uint32_t>(call.arguments.empty() ? "0" : require_constant(call.arguments[0], call.name))
            .value_or(0);
    if (scale > 6) throw untranslatable_error(call.name + "() with more than 6 fractional digits");
    return typed_sql{
        .sql = fmt::format("LOCALTIMESTAMP({})", scale), .kind = datetime, .scale = scale, .is_immutable = false};
  }
  if (call.matches("date_add date_sub", 3)) return add_interval(call);
  if (call.matches("timestampdiff", 3)) return translate_timestampdiff(call);
  if (call.matches("date_format", 2)) return translate_date_format(call);
  if (call.matches("unix_timestamp", 1)) return translate_unix_timestamp(call);
  if (call.matches("from_unixtime", 1)) return translate_from_unixtime(call);
  if (call.matches("time_to_sec", 1))
    return extract_seconds(convert_to(call.arguments[0], time), call.server.is_mariadb, call.server);
  if (call.matches("extract", 2)) {
    const std::string& field = require_constant(call.arguments[0], call.name);
    if (field == "year_month") {
      return apply_pattern(
          "coalesce((extract(year FROM $0) * 100 + extract(month FROM $0))::int, 0 * isfinite($0)::int)", integer,
          {convert_to(call.arguments[1], datetime)});
    }
    if (!is_one_of(field, "year quarter month day hour minute second"))
      throw untranslatable_error("extract() of " + field);
    return apply_signature(signatures, {field, {convert_to(call.arguments[1], datetime)}, call.server});
  }
  std::optional<typed_sql> result = apply_signature(signatures, call);
  if (result && call.name == "year") {
    // In MySQL 8 the result is unsigned, which extends the range of a product.
    result->is_unsigned = is_mysql_8(call.server);
    result->magnitude_bits = 14;
  }
  // In a numeric context, MySQL returns the weekday number.
  if (result && call.name == "dayname") result->has_irregular_number = true;
  return result;
}

}  // namespace penstock
