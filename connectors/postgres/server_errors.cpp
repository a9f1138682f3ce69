#include "connectors/postgres/server_errors.hpp"

#include <map>

#include <fmt/format.h>
#include <libpq-fe.h>
#include <re2/re2.h>

#include "connectors/postgres/session.hpp"

namespace penstock::postgres {
namespace {

// SQLSTATE classes whose primary messages name objects and limits, and no row values.
constexpr std::string_view classes_without_row_data = "08 0A 25 26 28 2B 3B 3D 3F 40 42 53 54 55 57 58";

std::string format_class_name(std::string_view sqlstate) {
  static const std::map<std::string_view, std::string_view> names{
      {"22", "data exception"},         {"23", "integrity constraint violation"},
      {"40", "transaction rollback"},   {"42", "syntax error or access rule violation"},
      {"53", "insufficient resources"}, {"54", "program limit exceeded"},
      {"57", "operator intervention"},  {"P0", "PL/pgSQL error"}};
  const auto found = names.find(sqlstate.substr(0, 2));
  return found == names.end() ? "" : fmt::format(" ({})", found->second);
}

std::string join_lines(std::string text) {
  static const RE2 line_break(R"(\s*\n\s*)", RE2::Latin1);
  static const RE2 label_padding(R"(\b(DETAIL|HINT|QUERY|CONTEXT):  )", RE2::Latin1);
  RE2::GlobalReplace(&text, line_break, " ");
  RE2::GlobalReplace(&text, label_padding, R"(\1: )");
  return std::string(trim(text));
}

}  // namespace

// libpqxx and SOCI expose only the formatted text. Its labels come from libpq in the C locale, so they do not depend on
// the server's lc_messages; the severity does.
error_info parse_error(std::string_view libpq_text, std::string_view sqlstate) {
  static const RE2 severity("^[^:\n]*:  ", RE2::Latin1);
  static const RE2 statement_excerpt("\nLINE \\d+: [^\n]*\n *\\^", RE2::Latin1);
  static const RE2 first_label("(\n(?:DETAIL|HINT|QUERY|CONTEXT):  )", RE2::Latin1);
  std::string text(libpq_text);
  RE2::Replace(&text, severity, "");
  RE2::Replace(&text, statement_excerpt, "");
  std::string_view label;
  const std::size_t primary_length =
      RE2::PartialMatch(text, first_label, &label) ? static_cast<std::size_t>(label.data() - text.data()) : text.size();
  const std::string primary = join_lines(text.substr(0, primary_length));
  const std::string details = fmt::format("{:.400}", join_lines(text.substr(primary_length)));

  if (sqlstate.empty()) {
    // libpq prefixes its own message with any server error that it had already received.
    const bool has_server_text = libpq_text.contains(":  ");
    if (!has_server_text) return {.message = "the target connection failed: " + primary};
    return {.message = "the target connection failed", .row_data = std::string(trim(primary + ' ' + details))};
  }
  error_info error{.message = fmt::format("the target returned SQLSTATE {}", sqlstate)};
  // A CONTEXT line marks an error inside a function, which can raise any text under any SQLSTATE.
  if (is_one_of(sqlstate.substr(0, 2), classes_without_row_data) && !text.contains("\nCONTEXT:  ")) {
    error.message += ": " + primary;
    error.row_data = details;
  } else {
    error.message += format_class_name(sqlstate);
    error.row_data = details.empty() ? primary : fmt::format("{} ({})", primary, details);
  }
  if (sqlstate == "55P03") error.code = error_code::lock_timeout;
  if (sqlstate == "57014") error.code = error_code::statement_canceled;
  if (sqlstate == "54000") error.code = error_code::value_too_large;
  if (sqlstate == "53200") error.hint = "increase max_locks_per_transaction on the target";
  return error;
}

bool is_transient_sqlstate(std::string_view sqlstate) {
  // A protocol violation and an exhausted lock table recur on every retry.
  if (is_one_of(sqlstate, "08P01 53200")) return false;
  return sqlstate.empty() || is_one_of(sqlstate.substr(0, 2), "08 40 53 57 58") || sqlstate == "25006";
}

std::exception_ptr make_error(std::string_view libpq_text, std::string_view sqlstate) {
  error_info error = parse_error(libpq_text, sqlstate);
  if (is_transient_sqlstate(sqlstate)) return std::make_exception_ptr(transient_error(std::move(error)));
  return std::make_exception_ptr(server_error(std::move(error), std::string(sqlstate)));
}

std::exception_ptr make_result_error(const pg_result* result) {
  const char* sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  return make_error(PQresultErrorMessage(result), sqlstate == nullptr ? "" : sqlstate);
}

}  // namespace penstock::postgres
