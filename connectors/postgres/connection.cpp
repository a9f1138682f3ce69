#include "connectors/postgres/connection.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>
#include <re2/re2.h>

#include "connectors/postgres/server_errors.hpp"
#include "connectors/postgres/session.hpp"
#include "connectors/socket_canceller.hpp"

namespace penstock::postgres {
namespace {

using result_handle = std::unique_ptr<PGresult, decltype(&PQclear)>;

constexpr const char* select_backend_pid = "SELECT pg_backend_pid()";
constexpr int pooler_probe_rounds = 4;
constexpr int pool_queue_timeout_ms = 1000;

// The join with pg_settings skips settings that the server's version does not have.
constexpr std::string_view settings_sql = R"(
SELECT set_config(name, desired_value, false) FROM pg_settings JOIN (VALUES {}
  ('timezone', 'UTC'), ('datestyle', 'ISO'), ('intervalstyle', 'postgres'), ('standard_conforming_strings', 'on'),
  ('bytea_output', 'hex'), ('extra_float_digits', '3'), ('client_min_messages', 'error'), ('row_security', 'off'),
  ('default_toast_compression', 'lz4'), ('jit', 'off'), ('enable_memoize', 'off'),
  ('default_transaction_isolation', 'read committed'),
  ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),
  ('idle_in_transaction_session_timeout', '0'), ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'),
  ('tcp_keepalives_count', '3'), ('client_connection_check_interval', '1000')) desired(lower_name, desired_value)
ON lower(name) = lower_name AND (lower_name <> 'client_connection_check_interval' OR version() ~ 'linux')
  AND (desired_value <> 'lz4' OR ('lz4' = ANY (enumvals) AND source = 'default')))";

// Takes ownership of `raw_result`. Returns its first cell, or an empty string if it has no row.
std::string read_first_cell(PGconn* connection, PGresult* raw_result) {
  const result_handle result(raw_result, PQclear);
  if (!result) std::rethrow_exception(make_error(PQerrorMessage(connection), ""));
  if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) std::rethrow_exception(make_result_error(result.get()));
  return PQntuples(result.get()) == 0 ? "" : PQgetvalue(result.get(), 0, 0);
}

void send_query(PGconn* connection, const char* sql) {
  if (PQsendQuery(connection, sql) == 0) std::rethrow_exception(make_error(PQerrorMessage(connection), ""));
}

// Returns the first cell of the first result. PQexec would replace the server's error if the connection then closes.
std::string receive_value(PGconn* connection) {
  std::string value = read_first_cell(connection, PQgetResult(connection));
  while (PGresult* remaining_result = PQgetResult(connection)) read_first_cell(connection, remaining_result);
  return value;
}

std::string query_value(PGconn* connection, const char* sql) {
  send_query(connection, sql);
  return receive_value(connection);
}

// `libpq_text` has one message for each host and TLS mode that libpq tried, in its verbose format.
[[noreturn]] void throw_connection_error(const endpoint& server, const std::string& libpq_text, bool needs_password) {
  static const RE2 server_message(R"(:  ([0-9A-Z]{5}): ([^\n]*))", RE2::Latin1);
  std::string sqlstate;
  std::string cause = libpq_text.substr(0, libpq_text.find('\n'));
  RE2::Replace(&cause, "^connection to server .*? failed: ", "");
  std::string_view remaining = libpq_text;
  while (RE2::FindAndConsume(&remaining, server_message, &sqlstate, &cause) && is_transient_sqlstate(sqlstate)) {
  }
  const std::string message = fmt::format("cannot connect to {}: {}{}", server.to_display_text(), trim(cause),
                                          sqlstate.empty() ? "" : fmt::format(" (SQLSTATE {})", sqlstate));
  // PgBouncer sends 08P01 for every error and libpq has no codes. Neither text depends on lc_messages.
  const auto is_uncoded = [&](const char* pattern) {
    return (sqlstate.empty() || sqlstate == "08P01") && RE2::PartialMatch(cause, pattern);
  };
  if (needs_password || sqlstate == "28P01" || is_uncoded("authentication failed")) {
    throw access_denied_error({.message = message, .hint = "check the user and the password"});
  }
  if (sqlstate == "3D000" || is_uncoded("^no such database|^database .* does not exist")) {
    throw missing_database_error(message);
  }
  if (sqlstate == "28000") {
    throw user_error({.message = message, .hint = "check the user, the password and the server's pg_hba.conf"});
  }
  if (is_uncoded("certificate")) {
    throw user_error({.message = message, .hint = "check sslmode, sslrootcert and the certificates"});
  }
  const bool is_rejected = !is_transient_sqlstate(sqlstate) && sqlstate != "08P01";
  if (is_rejected || is_uncoded("does not exist|permission denied|not permitted|invalid|not support|unsupported")) {
    throw user_error(message);
  }
  throw transient_error({.message = message,
                         .hint = sqlstate == "53300" ? "raise the connection limit, or lower workers"
                                                     : "check the host and port, and that the server is up"});
}

connection_handle connect(const endpoint& server) {
  connection_handle connection(PQconnectdb(server.build_connection_string().c_str()), PQfinish);
  // libpq reports the SQLSTATE of a rejected connection only in verbose mode, which cannot be enabled before the first
  // blocking attempt. Two spaces after the severity mark a message from the server.
  if (PQstatus(connection.get()) != CONNECTION_OK &&
      std::string_view(PQerrorMessage(connection.get())).contains(":  ")) {
    PQsetErrorVerbosity(connection.get(), PQERRORS_VERBOSE);
    PQreset(connection.get());
    PQsetErrorVerbosity(connection.get(), PQERRORS_DEFAULT);
  }
  if (PQstatus(connection.get()) != CONNECTION_OK) {
    throw_connection_error(server, PQerrorMessage(connection.get()), PQconnectionNeedsPassword(connection.get()) != 0);
  }
  return connection;
}

// Alternates queries between `connection` and a second client. A pool that reuses its most recent server connection
// gives `backend_pid` to the second client, and a round-robin or busy pool moves `connection` to another backend.
bool is_backend_shared(PGconn* connection, const std::string& backend_pid, const endpoint& server,
                       const std::stop_token& stop) {
  const connection_handle other = connect(server);
  const socket_canceller canceller(PQsocket(other.get()), stop);
  for (int round = 0; round < pooler_probe_rounds; ++round) {
    send_query(other.get(), select_backend_pid);
    const auto has_response = [&](int timeout_ms) {
      pollfd socket{.fd = PQsocket(other.get()), .events = POLLIN};
      return poll(&socket, 1, timeout_ms) > 0;
    };
    has_response(pool_queue_timeout_ms);
    if (query_value(connection, select_backend_pid) != backend_pid) return true;
    // The pool is full, and `connection` ran a query ahead of a queued client, so it has its backend to itself.
    if (!has_response(0)) return false;
    if (receive_value(other.get()) == backend_pid) return true;
  }
  return false;
}

// Needs no second client, which a load balancer can route to another pooler instance. A pooler in statement mode
// rejects BEGIN, and one that supports prepared statements in transaction mode renames them.
bool is_protocol_rewritten(PGconn* connection) {
  try {
    query_value(connection, "BEGIN");
  } catch (const server_error&) {
    return true;
  }
  read_first_cell(connection, PQprepare(connection, "penstock_probe", "SELECT", 0, nullptr));
  const bool is_renamed =
      query_value(connection, "SELECT name FROM pg_prepared_statements WHERE name = 'penstock_probe'").empty();
  query_value(connection, is_renamed ? "ROLLBACK" : "DEALLOCATE penstock_probe; ROLLBACK");
  return is_renamed;
}

}  // namespace

connection_handle open_connection(const endpoint& server, const std::stop_token& stop) {
  connection_handle connection = connect(server);
  const socket_canceller canceller(PQsocket(connection.get()), stop);
  const std::string backend_pid = query_value(connection.get(), select_backend_pid);
  // A pooler cannot send the real process ID at login, because it has not yet assigned a backend.
  const bool is_direct = backend_pid == std::to_string(PQbackendPID(connection.get()));
  if (!is_direct &&
      (is_protocol_rewritten(connection.get()) || is_backend_shared(connection.get(), backend_pid, server, stop))) {
    throw precondition_error(
        {.message = fmt::format("{} is PgBouncer or another connection pooler in transaction or statement mode, which "
                                "shares advisory locks and session settings between clients",
                                server.to_display_text()),
         .hint = "connect to PostgreSQL directly, or to a pool with pool_mode = session"});
  }
  return connection;
}

void apply_session_settings(pg_conn* connection, commit_mode mode) {
  const std::string sql =
      fmt::format(settings_sql, mode == commit_mode::asynchronous ? "('synchronous_commit', 'off')," : "");
  query_value(connection, sql.c_str());
}

}  // namespace penstock::postgres
