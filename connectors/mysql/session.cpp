#include "connectors/mysql/session.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include <errmsg.h>
#include <fmt/format.h>
#include <mysql.h>
#include <mysqld_error.h>

#include "connectors/mysql/ed25519_plugin.hpp"
#include "connectors/socket_canceller.hpp"
#include "schema/model/names.hpp"

namespace penstock::mysql {
namespace {

using result_handle = std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)>;

constexpr unsigned mariadb_connection_killed = 1927;

bool is_any_code(unsigned code, std::initializer_list<unsigned> codes) { return std::ranges::contains(codes, code); }

bool is_transient(unsigned code) {
  return is_any_code(code, {CR_CONNECTION_ERROR,
                            CR_CONN_HOST_ERROR,
                            CR_UNKNOWN_HOST,
                            CR_SERVER_GONE_ERROR,
                            CR_SERVER_LOST,
                            CR_SERVER_LOST_EXTENDED,
                            CR_MALFORMED_PACKET,
                            ER_CON_COUNT_ERROR,
                            ER_CANT_CREATE_THREAD,
                            ER_OUT_OF_RESOURCES,
                            ER_SERVER_ISNT_AVAILABLE,
                            ER_TABLE_DEF_CHANGED,
                            ER_TOO_MANY_USER_CONNECTIONS,
                            ER_USER_LIMIT_REACHED,
                            ER_SERVER_SHUTDOWN,
                            ER_QUERY_INTERRUPTED,
                            ER_LOCK_DEADLOCK,
                            ER_ABORTING_CONNECTION,
                            ER_NET_READ_ERROR,
                            ER_NET_READ_INTERRUPTED,
                            ER_NET_ERROR_ON_WRITE,
                            ER_NET_WRITE_INTERRUPTED,
                            ER_NET_PACKETS_OUT_OF_ORDER,
                            ER_CLIENT_INTERACTION_TIMEOUT,
                            ER_SESSION_WAS_KILLED,
                            ER_SERVER_OFFLINE_MODE,
                            mariadb_connection_killed});
}

// True for errors whose text names objects, privileges and limits. Any other text can quote a row value, or a statement
// that contains one.
bool is_free_of_row_data(unsigned code) {
  return is_transient(code) || (code >= CR_MIN_ERROR && code <= CR_MAX_ERROR) ||
         is_any_code(code, {ER_DBACCESS_DENIED_ERROR,
                            ER_ACCESS_DENIED_ERROR,
                            ER_TABLEACCESS_DENIED_ERROR,
                            ER_COLUMNACCESS_DENIED_ERROR,
                            ER_SPECIFIC_ACCESS_DENIED_ERROR,
                            ER_PROCACCESS_DENIED_ERROR,
                            ER_NO_SUCH_TABLE,
                            ER_BAD_DB_ERROR,
                            ER_BAD_FIELD_ERROR,
                            ER_SP_DOES_NOT_EXIST,
                            ER_VIEW_INVALID,
                            ER_NO_SUCH_USER,
                            ER_LOCK_WAIT_TIMEOUT,
                            ER_QUERY_TIMEOUT,
                            ER_UNKNOWN_SYSTEM_VARIABLE,
                            ER_UNKNOWN_CHARACTER_SET,
                            ER_UNKNOWN_COLLATION,
                            ER_CANT_AGGREGATE_2COLLATIONS,
                            ER_NOT_SUPPORTED_YET,
                            ER_OPTION_PREVENTS_STATEMENT,
                            ER_NO_BINARY_LOGGING,
                            ER_SOURCE_FATAL_ERROR_READING_BINLOG});
}

MYSQL* create_handle() {
  // mysql_init would initialize the library without synchronization. Each thread must also call mysql_thread_end.
  [[maybe_unused]] static const int init_status = mysql_library_init(0, nullptr, nullptr);
  thread_local const std::unique_ptr<const int, void (*)(const int*)> thread_guard(
      &init_status, [](const int*) { mysql_thread_end(); });
  MYSQL* handle = mysql_init(nullptr);
  if (handle == nullptr) throw std::bad_alloc();
  static std::once_flag plugin_registration;
  std::call_once(plugin_registration, register_ed25519_plugin, handle);
  return handle;
}

// The client library reads option files inside mysql_real_connect, where they override mysql_options. An attempt on an
// invalid host name, which fails without network access, loads them first, so that later options take precedence.
void load_option_files(MYSQL* handle) {
  mysql_options(handle, MYSQL_READ_DEFAULT_GROUP, "client");
  mysql_real_connect(handle, "..", nullptr, nullptr, nullptr, 0, nullptr, CLIENT_REMEMBER_OPTIONS);
}

void set_tls_options(MYSQL* handle, const std::map<std::string, std::string>& options) {
  static const std::map<std::string, mysql_option> file_options{
      {"ssl-ca", MYSQL_OPT_SSL_CA}, {"ssl-cert", MYSQL_OPT_SSL_CERT}, {"ssl-key", MYSQL_OPT_SSL_KEY}};
  static const std::map<std::string, unsigned> modes{{"disabled", SSL_MODE_DISABLED},
                                                     {"preferred", SSL_MODE_PREFERRED},
                                                     {"required", SSL_MODE_REQUIRED},
                                                     {"verify_ca", SSL_MODE_VERIFY_CA},
                                                     {"verify_identity", SSL_MODE_VERIFY_IDENTITY}};
  // An option file's ssl-capath would add CAs to the one that the URL names.
  if (options.contains("ssl-ca")) mysql_options(handle, MYSQL_OPT_SSL_CAPATH, nullptr);
  for (const auto& [key, option] : file_options) {
    if (options.contains(key)) mysql_options(handle, option, options.at(key).c_str());
  }
  if (!options.contains("ssl-mode") && !options.contains("ssl-ca")) return;
  // As in the mysql client, ssl-ca implies verify_ca.
  const unsigned mode = modes.at(options.contains("ssl-mode") ? options.at("ssl-mode") : "verify_ca");
  const bool has_ca = handle->options.ssl_ca != nullptr || handle->options.ssl_capath != nullptr;
  // Public CAs prove nothing without the host name check, so verify_ca gets no default.
  if (mode == SSL_MODE_VERIFY_IDENTITY && !has_ca) {
    mysql_options(handle, MYSQL_OPT_SSL_CA, std::getenv("SSL_CERT_FILE"));
  }
  mysql_options(handle, MYSQL_OPT_SSL_MODE, &mode);
}

}  // namespace

bool server_error::is_access_denied() const {
  return is_any_code(code, {ER_DBACCESS_DENIED_ERROR, ER_ACCESS_DENIED_ERROR, ER_TABLEACCESS_DENIED_ERROR,
                            ER_COLUMNACCESS_DENIED_ERROR, ER_SPECIFIC_ACCESS_DENIED_ERROR});
}

bool server_error::is_missing_table() const { return is_any_code(code, {ER_NO_SUCH_TABLE, ER_BAD_DB_ERROR}); }

bool server_error::is_lock_timeout() const { return code == ER_LOCK_WAIT_TIMEOUT; }

session::session(const endpoint& server, const std::stop_token& stop, std::chrono::seconds read_timeout)
    : server_(server), handle_(create_handle(), mysql_close) {
  connect(read_timeout);
  canceller_ = cancel_on(stop);
  const std::string_view version = mysql_get_server_info(get_handle());
  is_mariadb_ = version.contains("MariaDB");
  // MySQL 5.7 does not know the client's default collation, and would fall back to latin1 without SET NAMES.
  const std::string required_settings =
      "SET NAMES utf8mb4, character_set_results = binary, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', "
      "autocommit = 1";
  const std::string optional_settings = fmt::format(
      "sql_quote_show_create = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_auto_is_null = 0, "
      "wait_timeout = 604800, net_write_timeout = 604800, lock_wait_timeout = 3600, completion_type = 'NO_CHAIN', "
      "{} = 0, {}_isolation = 'REPEATABLE-READ'",
      is_mariadb_ ? "max_statement_time" : "max_execution_time", is_mariadb_ ? "tx" : "transaction");
  try {
    query(
        fmt::format("{}, {} /*!80003 , information_schema_stats_expiry = 0 */", required_settings, optional_settings));
  } catch (const server_error&) {
    // A MySQL-compatible server may lack some of the optional variables.
    query(required_settings);
    query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    for (const std::string& setting : split(optional_settings, ',')) query_each({{"SET " + setting}});
  }
}

session::~session() = default;

std::shared_ptr<socket_canceller> session::cancel_on(const std::stop_token& stop) {
  return std::make_shared<socket_canceller>(handle_->net.fd, stop);
}

void session::connect(std::chrono::seconds read_timeout) {
  const unsigned connect_timeout_seconds = 10;
  const auto read_timeout_seconds = static_cast<unsigned>(read_timeout.count());
  const unsigned long max_packet_bytes = 1UL << 30;
  const unsigned disabled = 0;
  const bool enabled = true;
  if (!server_.password) load_option_files(get_handle());
  mysql_options(get_handle(), MYSQL_OPT_CONNECT_TIMEOUT, &connect_timeout_seconds);
  mysql_options(get_handle(), MYSQL_OPT_READ_TIMEOUT, &read_timeout_seconds);
  mysql_options(get_handle(), MYSQL_OPT_MAX_ALLOWED_PACKET, &max_packet_bytes);
  mysql_options(get_handle(), MYSQL_OPT_LOCAL_INFILE, &disabled);
  mysql_options(get_handle(), MYSQL_SET_CHARSET_NAME, "utf8mb4");
  mysql_options4(get_handle(), MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "penstock");
  mysql_options(get_handle(), MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &enabled);
  set_tls_options(get_handle(), server_.options);
  const auto socket = server_.options.find("socket");
  const unsigned protocol = socket == server_.options.end() ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
  mysql_options(get_handle(), MYSQL_OPT_PROTOCOL, &protocol);
  const auto to_nullable = [](const std::string& text) { return text.empty() ? nullptr : text.c_str(); };
  const char* database = "information_schema";  // overrides the database in an option file
  if (mysql_real_connect(get_handle(), to_nullable(server_.host), to_nullable(server_.user),
                         server_.password ? server_.password->c_str() : nullptr, database, server_.port,
                         socket == server_.options.end() ? nullptr : socket->second.c_str(), 0) != nullptr) {
    return;
  }
  const unsigned code = mysql_errno(get_handle());
  const std::string message =
      fmt::format("cannot connect to {}: {} (error {})", server_.to_display_text(), mysql_error(get_handle()), code);
  if (is_any_code(code, {ER_ACCESS_DENIED_ERROR, ER_ACCESS_DENIED_NO_PASSWORD_ERROR})) {
    throw access_denied_error({.message = message, .hint = "check the user and the password"});
  }
  if (code == CR_AUTH_PLUGIN_CANNOT_LOAD) {
    throw user_error(
        {.message = message, .hint = "use an account with caching_sha2_password, mysql_native_password or ed25519"});
  }
  // The client library has one code for all TLS errors. An interrupted handshake does not indicate a bad certificate.
  const bool is_tls_error = code == CR_SSL_CONNECTION_ERROR;
  if (is_transient(code) || (is_tls_error && (message.contains("eof") || message.contains("lib(0)")))) {
    throw transient_error({.message = message, .hint = "check the host and port, and that the server is up"});
  }
  throw user_error({.message = message, .hint = is_tls_error ? "check ssl-mode, ssl-ca and the certificates" : ""});
}

void session::throw_last_error() {
  const unsigned code = mysql_errno(get_handle());
  error_info error{.message = fmt::format("the source returned error {}", code)};
  if (is_free_of_row_data(code)) {
    error.message += fmt::format(": {}", mysql_error(get_handle()));
  } else {
    error.row_data = mysql_error(get_handle());
  }
  if (is_transient(code)) throw transient_error(std::move(error));
  throw server_error(std::move(error), code);
}

void session::send_query(std::string_view sql) {
  if (mysql_real_query(get_handle(), sql.data(), sql.size()) != 0) throw_last_error();
}

result_rows session::read_result() {
  const result_handle result(mysql_store_result(get_handle()), mysql_free_result);
  if (!result && mysql_errno(get_handle()) != 0) throw_last_error();
  result_rows rows;
  while (char** cells = result ? mysql_fetch_row(result.get()) : nullptr) {
    const unsigned long* lengths = mysql_fetch_lengths(result.get());
    result_row& row = rows.emplace_back();
    for (unsigned i = 0; i < mysql_num_fields(result.get()); ++i) {
      row.cells.push_back(cells[i] == nullptr ? std::nullopt : std::optional(std::string(cells[i], lengths[i])));
    }
  }
  return rows;
}

result_rows session::query(std::string_view sql) {
  send_query(sql);
  return read_result();
}

std::string session::query_value(std::string_view sql) {
  const result_rows rows = query(sql);
  return rows.empty() ? "" : rows[0][0];
}

std::vector<result_rows> session::query_each(std::span<const std::string> statements) {
  // Enabled only for this call, so that no other query can contain a second statement.
  if (mysql_set_server_option(get_handle(), MYSQL_OPTION_MULTI_STATEMENTS_ON) != 0) throw_last_error();
  std::vector<result_rows> results;
  try {
    send_query(join(statements, ";"));
    do {
      results.push_back(read_result());
    } while (mysql_next_result(get_handle()) == 0);
  } catch (const server_error&) {  // NOLINT(bugprone-empty-catch): the caller compares the result count
  }
  if (mysql_set_server_option(get_handle(), MYSQL_OPTION_MULTI_STATEMENTS_OFF) != 0) throw_last_error();
  return results;
}

void session::stream(std::string_view sql, const std::function<void(const raw_row&)>& on_row) {
  send_query(sql);
  const result_handle result(mysql_use_result(get_handle()), mysql_free_result);
  if (!result) throw_last_error();
  try {
    while (char** cells = mysql_fetch_row(result.get())) on_row({cells, mysql_fetch_lengths(result.get())});
  } catch (...) {
    canceller_->cancel_now();  // mysql_free_result would otherwise read the remaining rows
    throw;
  }
  // mysql_fetch_row returns null both at the end of the result and after an error.
  if (mysql_errno(get_handle()) != 0) throw_last_error();
}

std::string read_current_account(session& source) {
  const std::string account = source.query_value("SELECT CURRENT_USER()");
  const auto at_sign_index = account.rfind('@');
  return quote_mysql_string(account.substr(0, at_sign_index)) + '@' +
         quote_mysql_string(account.substr(at_sign_index + 1));
}

}  // namespace penstock::mysql
