#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/errors.hpp"
#include "connectors/mysql/endpoint.hpp"
#include "connectors/result.hpp"

struct MYSQL;

namespace penstock {
class socket_canceller;
}

namespace penstock::mysql {

// The server rejected a statement. The connection remains usable.
struct server_error : user_error {
  server_error(error_info details, unsigned error_number) : user_error(std::move(details)), code(error_number) {}
  [[nodiscard]] bool is_access_denied() const;
  [[nodiscard]] bool is_missing_table() const;
  [[nodiscard]] bool is_lock_timeout() const;
  unsigned code;
};

// A row in the client library's buffer, valid until the next row. A null pointer is SQL NULL.
struct raw_row {
  const char* const* cells;
  const unsigned long* lengths;
};

inline constexpr std::chrono::seconds default_read_timeout{120};
inline constexpr std::chrono::seconds no_read_timeout{0};

// A connection that uses UTC and receives results without character set conversion. Not thread-safe.
// Members throw transient_error or server_error; the constructor also access_denied_error and user_error.
class session {
 public:
  // The connection is closed when `stop` is requested, or when no data arrives for `read_timeout`.
  session(const endpoint& server, const std::stop_token& stop,
          std::chrono::seconds read_timeout = default_read_timeout);
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session();

  result_rows query(std::string_view sql);
  // Returns the first cell, or an empty string if it is NULL or there is no row.
  std::string query_value(std::string_view sql);
  // Executes `statements` in one round trip. Returns the results of those before the first that fails.
  std::vector<result_rows> query_each(std::span<const std::string> statements);
  // Buffers one row at a time. If `on_row` throws, the connection is closed.
  void stream(std::string_view sql, const std::function<void(const raw_row&)>& on_row);

  [[nodiscard]] bool is_mariadb() const { return is_mariadb_; }
  [[nodiscard]] const endpoint& get_server() const { return server_; }

  // Until the result is destroyed, a request on `stop` also closes the connection.
  [[nodiscard]] std::shared_ptr<socket_canceller> cancel_on(const std::stop_token& stop);

  // For direct calls to the client library.
  MYSQL* get_handle() { return handle_.get(); }
  [[noreturn]] void throw_last_error();

 private:
  void connect(std::chrono::seconds read_timeout);
  void send_query(std::string_view sql);
  result_rows read_result();

  endpoint server_;
  std::unique_ptr<MYSQL, void (*)(MYSQL*)> handle_;
  std::shared_ptr<socket_canceller> canceller_;
  bool is_mariadb_ = false;
};

// Returns the account in GRANT syntax, such as 'sync'@'%'.
std::string read_current_account(session& source);

}  // namespace penstock::mysql
