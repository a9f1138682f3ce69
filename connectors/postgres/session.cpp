#include "connectors/postgres/session.hpp"

#include <algorithm>
#include <exception>
#include <unordered_map>

#include <fmt/format.h>
#include <libpq-fe.h>
#include <pqxx/connection>
#include <pqxx/except>
#include <pqxx/nontransaction>
#include <pqxx/result>

#include "connectors/postgres/connection.hpp"
#include "connectors/postgres/server_errors.hpp"
#include "connectors/socket_canceller.hpp"

namespace penstock::postgres {
namespace {

using result_handle = std::unique_ptr<PGresult, decltype(&PQclear)>;
using clock = std::chrono::steady_clock;

constexpr std::size_t max_prepared_statements = 4000;
constexpr std::size_t max_deferred_bytes = std::size_t{2} << 20;

statement_result to_reply(PGresult* result) {
  statement_result converted{.count = parse_number<std::uint64_t>(PQcmdTuples(result)).value_or(0)};
  for (int i = 0; i < PQntuples(result); ++i) {
    result_row& row = converted.rows.emplace_back();
    for (int j = 0; j < PQnfields(result); ++j) {
      row.cells.emplace_back();
      if (PQgetisnull(result, i, j) == 0) row.cells.back().emplace(PQgetvalue(result, i, j), PQgetlength(result, i, j));
    }
  }
  return converted;
}

}  // namespace

// libpqxx owns the connection and runs plain queries. It supports neither binary COPY nor pipeline mode, so those
// call libpq directly.
struct session::connection {
  connection(PGconn* raw_handle, const std::stop_token& stop)
      : handle(raw_handle),
        owner(pqxx::connection::seize_raw_connection(raw_handle)),
        canceller(PQsocket(raw_handle), stop) {}

  [[noreturn]] void throw_last_error() const { std::rethrow_exception(make_error(PQerrorMessage(handle), "")); }

  // Returns true if it also sent a Parse message, which has a result of its own.
  bool send(const statement& request) {
    std::vector<const char*> values;
    std::vector<int> lengths;
    for (const std::string& parameter : request.parameters) {
      values.push_back(parameter.c_str());
      lengths.push_back(static_cast<int>(parameter.size()));
    }
    const int count = static_cast<int>(values.size());
    const int format = request.is_binary ? 1 : 0;
    const std::vector<int> formats(values.size(), format);
    if (!request.is_reused) {
      if (PQsendQueryParams(handle, request.sql.c_str(), count, nullptr, values.data(), lengths.data(), formats.data(),
                            format) == 0)
        throw_last_error();
      return false;
    }
    const auto [entry, is_new] = prepared.try_emplace(request.sql);
    if (is_new) entry->second = fmt::format("s{}", ++prepared_name_count);
    const char* name = entry->second.c_str();
    if (is_new && PQsendPrepare(handle, name, request.sql.c_str(), count, nullptr) == 0) throw_last_error();
    if (PQsendQueryPrepared(handle, name, count, values.data(), lengths.data(), formats.data(), format) == 0)
      throw_last_error();
    return is_new;
  }

  // Returns the next command's result, or nullopt if it failed or was skipped. Stores the first error in `error`.
  std::optional<statement_result> receive(std::exception_ptr& error) const {
    std::optional<statement_result> received;
    while (const result_handle result{PQgetResult(handle), PQclear}) {
      const ExecStatusType status = PQresultStatus(result.get());
      if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) received = to_reply(result.get());
      if (status == PGRES_FATAL_ERROR && !error) error = make_result_error(result.get());
      if (PQstatus(handle) != CONNECTION_OK) error ? std::rethrow_exception(error) : throw_last_error();
    }
    return received;
  }

  // Returns the result of a COPY after its data has ended.
  statement_result receive_copy_result() const {
    std::exception_ptr error;
    const auto received = receive(error);
    if (error) std::rethrow_exception(error);
    if (!received) throw_last_error();
    return *received;
  }

  PGconn* handle;
  pqxx::connection owner;
  socket_canceller canceller;
  std::unordered_map<std::string, std::string> prepared;
  std::uint64_t prepared_name_count = 0;
  std::vector<statement> deferred;
  std::size_t deferred_bytes = 0;
  bool is_in_transaction = false;
  clock::time_point last_use_time;
};

session::session(const endpoint& server, const std::stop_token& stop)
    : server_(server), connection_(std::make_unique<connection>(open_connection(server, stop).release(), stop)) {
  apply_session_settings(connection_->handle, commit_mode::asynchronous);
}

session::~session() = default;

result_rows session::query(const std::string& sql, const std::vector<std::string>& parameters) {
  if (!connection_->deferred.empty()) return std::move(run({{sql, parameters}})[0].rows);
  connection_->last_use_time = clock::now();
  try {
    pqxx::nontransaction autocommit(connection_->owner);
    pqxx::params values;
    values.append_multi(parameters);
    result_rows rows;
    for (const auto& row : autocommit.exec(sql, values)) {
      auto& cells = rows.emplace_back().cells;
      for (const auto& field : row) cells.push_back(field.as<std::optional<std::string>>());
    }
    return rows;
  } catch (const pqxx::sql_error& error) {
    std::rethrow_exception(make_error(error.what(), error.sqlstate()));
  } catch (const pqxx::failure& error) {
    std::rethrow_exception(make_error(error.what(), ""));
  }
}

std::string session::query_value(const std::string& sql, const std::vector<std::string>& parameters) {
  const result_rows rows = query(sql, parameters);
  return rows.empty() ? "" : rows[0][0];
}

std::vector<statement_result> session::run(std::vector<statement> statements) {
  connection& state = *connection_;
  const std::size_t reply_count = statements.size();
  if (state.prepared.size() > max_prepared_statements && PQtransactionStatus(state.handle) != PQTRANS_INERROR) {
    state.prepared.clear();
    state.deferred.insert(state.deferred.begin(), {"DEALLOCATE ALL"});
  }
  statements.insert(statements.begin(), std::make_move_iterator(state.deferred.begin()),
                    std::make_move_iterator(state.deferred.end()));
  state.deferred.clear();
  state.deferred_bytes = 0;
  if (statements.empty()) return {};
  if (PQenterPipelineMode(state.handle) == 0) state.throw_last_error();
  std::vector<bool> has_parse_result;
  for (statement& request : statements) {
    has_parse_result.push_back(state.send(request));
    request.parameters = {};
  }
  if (PQpipelineSync(state.handle) == 0) state.throw_last_error();

  std::exception_ptr error;
  std::vector<statement_result> replies;
  for (std::size_t i = 0; i < statements.size(); ++i) {
    if (has_parse_result[i] && !state.receive(error)) state.prepared.erase(statements[i].sql);
    auto received = state.receive(error);
    if (received && i + reply_count >= statements.size()) replies.push_back(std::move(*received));
  }
  // An error in the implicit commit precedes the sync result.
  result_handle sync_result(PQgetResult(state.handle), PQclear);
  if (PQresultStatus(sync_result.get()) == PGRES_FATAL_ERROR) {
    std::rethrow_exception(error ? error : make_error(PQerrorMessage(state.handle), ""));
  }
  if (PQexitPipelineMode(state.handle) == 0) state.throw_last_error();
  state.last_use_time = clock::now();
  if (error) std::rethrow_exception(error);
  return replies;
}

void session::execute(const std::vector<std::string>& statements) {
  for (const std::string& sql : statements) defer({sql});
  run({});
}

void session::defer(statement request) {
  connection_->deferred_bytes += request.sql.size();
  for (const std::string& parameter : request.parameters) connection_->deferred_bytes += parameter.size();
  connection_->deferred.push_back(std::move(request));
  if (connection_->deferred_bytes > max_deferred_bytes) run({});
}

void session::discard_deferred() {
  connection_->deferred.clear();
  connection_->deferred_bytes = 0;
}

void session::begin() {
  if (!std::exchange(connection_->is_in_transaction, true)) defer({"BEGIN"});
}

void session::commit(bool durable) {
  // In a failed transaction, COMMIT rolls back without an error.
  if (PQtransactionStatus(connection_->handle) == PQTRANS_INERROR)
    throw std::logic_error("commit of a failed transaction");
  if (durable) defer({"SET LOCAL synchronous_commit = on"});
  execute({"COMMIT"});
  connection_->is_in_transaction = false;
}

void session::rollback() {
  connection_->deferred.clear();
  connection_->is_in_transaction = false;
  if (PQtransactionStatus(connection_->handle) == PQTRANS_ACTIVE)
    throw transient_error("the target connection was interrupted");
  execute({"ROLLBACK"});
}

bool session::is_in_transaction() const { return connection_->is_in_transaction; }

void session::begin_copy(const std::string& sql) {
  run({});
  const result_handle result(PQexec(connection_->handle, sql.c_str()), PQclear);
  if (!result) connection_->throw_last_error();
  if (PQresultStatus(result.get()) != PGRES_COPY_IN) std::rethrow_exception(make_result_error(result.get()));
}

void session::write_copy(std::string_view bytes) {
  // Chunks keep libpq's output buffer small.
  constexpr std::size_t chunk_bytes = std::size_t{256} * 1024;
  for (std::size_t start = 0; start < bytes.size(); start += chunk_bytes) {
    const std::string_view chunk = bytes.substr(start, chunk_bytes);
    if (PQputCopyData(connection_->handle, chunk.data(), static_cast<int>(chunk.size())) != 1)
      connection_->throw_last_error();
  }
}

std::uint64_t session::end_copy() {
  PQputCopyEnd(connection_->handle, nullptr);
  return connection_->receive_copy_result().count;
}

void session::stream(const std::string& select, const std::function<void(std::string_view)>& on_row) {
  constexpr std::size_t header_bytes = 19;
  constexpr std::size_t field_count_bytes = 2;
  run({});
  const result_handle result(PQexec(connection_->handle, ("COPY (" + select + ") TO STDOUT (FORMAT binary)").c_str()),
                             PQclear);
  if (!result) connection_->throw_last_error();
  if (PQresultStatus(result.get()) != PGRES_COPY_OUT) std::rethrow_exception(make_result_error(result.get()));
  for (std::size_t prefix_bytes = header_bytes + field_count_bytes; true; prefix_bytes = field_count_bytes) {
    char* row = nullptr;
    const int size = PQgetCopyData(connection_->handle, &row, 0);
    if (size < 0) break;
    const std::unique_ptr<char, decltype(&PQfreemem)> owner(row, PQfreemem);
    if (std::cmp_greater(size, prefix_bytes))
      on_row(std::string_view(row, static_cast<std::size_t>(size)).substr(prefix_bytes));
  }
  connection_->receive_copy_result();
}

void session::keep_alive() {
  if (clock::now() - connection_->last_use_time > std::chrono::seconds(1)) query("SELECT 1");
}

int session::get_server_version() const { return PQserverVersion(connection_->handle); }

transaction::~transaction() {
  try {
    if (target_.is_in_transaction()) target_.rollback();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a lost connection has already rolled back
  }
}

}  // namespace penstock::postgres
