#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/errors.hpp"
#include "connectors/postgres/endpoint.hpp"
#include "connectors/result.hpp"

namespace penstock::postgres {

// The server rejected a statement. The connection remains usable.
struct server_error : user_error {
  server_error(error_info details, std::string state) : user_error(std::move(details)), sqlstate(std::move(state)) {}
  [[nodiscard]] bool is_duplicate_key() const { return sqlstate == "23505"; }
  [[nodiscard]] bool is_program_limit_exceeded() const { return sqlstate == "54000"; }
  [[nodiscard]] bool is_invalid_value() const { return sqlstate.starts_with("22") || sqlstate.starts_with("23"); }
  std::string sqlstate;
};

struct missing_database_error : user_error {
  using user_error::user_error;
};

struct statement {
  std::string sql;
  std::vector<std::string> parameters;
  bool is_binary = false;  // the format of both the parameters and the result
  bool is_reused = false;  // cached as a prepared statement
};

struct statement_result {
  std::uint64_t count = 0;  // rows changed or returned
  result_rows rows;
};

// A connection that uses UTC, no timeouts and asynchronous commit. Not thread-safe. Members throw transient_error or
// server_error. After a transient_error the session is unusable.
class session {
 public:
  // The connection is closed when `stop` is requested. Also throws as open_connection does.
  session(const endpoint& server, const std::stop_token& stop);
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session();

  result_rows query(const std::string& sql, const std::vector<std::string>& parameters = {});
  std::string query_value(const std::string& sql, const std::vector<std::string>& parameters = {});

  // Executes `statements` in one round trip. After an error, the remaining statements are skipped.
  std::vector<statement_result> run(std::vector<statement> statements);
  void execute(const std::vector<std::string>& statements);
  // Queues `request` for the next round trip, which throws its error. Flushes the queue when it exceeds 2 MiB.
  void defer(statement request);
  // Before a rollback to a savepoint that precedes all deferred statements.
  void discard_deferred();

  // Does nothing inside a transaction.
  void begin();
  // A durable commit waits for the WAL flush, which also makes all earlier commits durable.
  void commit(bool durable = false);
  void rollback();
  [[nodiscard]] bool is_in_transaction() const;

  // COPY FROM STDIN. end_copy returns the row count.
  void begin_copy(const std::string& sql);
  void write_copy(std::string_view bytes);
  std::uint64_t end_copy();

  // Executes `select` in constant memory, and passes each row's fields in binary COPY format. If `on_row` throws, the
  // session is unusable.
  void stream(const std::string& select, const std::function<void(std::string_view fields)>& on_row);

  // Sends a query if the session has been idle for a second, so that a standby does not treat it as unresponsive.
  void keep_alive();
  [[nodiscard]] int get_server_version() const;

  [[nodiscard]] const endpoint& get_server() const { return server_; }

 private:
  struct connection;

  endpoint server_;
  std::unique_ptr<connection> connection_;
};

// Begins a transaction, and rolls it back on destruction unless it was committed.
class transaction {
 public:
  explicit transaction(session& target) : target_(target) { target.begin(); }
  transaction(const transaction&) = delete;
  transaction& operator=(const transaction&) = delete;
  ~transaction();

  void commit(bool durable = false) { target_.commit(durable); }

 private:
  session& target_;
};

}  // namespace penstock::postgres
