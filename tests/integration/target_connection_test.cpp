#include <list>

#include <catch2/generators/catch_generators.hpp>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "connectors/state/task_store.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

// A PgBouncer on loopback in front of the test target.
class pgbouncer {
 public:
  pgbouncer(const std::string& target_url, const std::string& settings) {
    const postgres::endpoint target = postgres::endpoint::parse(target_url);
    const int port = find_free_port();
    const std::string user = target.get_parameter("user");
    std::filesystem::permissions(directory_.path, std::filesystem::perms::others_exec,
                                 std::filesystem::perm_options::add);
    const std::string users_path =
        directory_.write("users", fmt::format(R"("{}" "{}")", user, target.get_parameter("password")));
    const std::string config = fmt::format(
        "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n"
        "unix_socket_dir =\nauth_type = trust\nauth_file = {}\n{}\n",
        target.get_parameter("host"), target.get_parameter("port"), port, users_path, settings);
    process_.emplace(string_list{PENSTOCK_ROOT "/testenv/pgbouncer", directory_.write("pgbouncer.ini", config)});
    wait_until("PgBouncer to start",
               [&] { return process_->read_log().contains("process up") || process_->has_exited(); });
    if (process_->has_exited()) throw std::runtime_error(process_->read_log());
    url = fmt::format("postgres://{}@127.0.0.1:{}", user, port);
  }

  // Runs `sql` as an application would, without changing any setting.
  [[nodiscard]] std::string run_psql(const std::string& sql) const {
    const process_result result = process(build_psql_command(sql)).wait();
    REQUIRE(result.err == "");
    return result.out;
  }

  // Leaves `connection_count` idle server connections in the pool.
  void fill_pool(postgres::session& target, int connection_count) const {
    target.query("SELECT pg_advisory_lock(1)");
    std::list<process> clients;
    for (int i = 0; i < connection_count; ++i)
      clients.emplace_back(build_psql_command("SELECT pg_advisory_xact_lock(1)"));
    wait_until("concurrent clients", [&] {
      return target.query_value("SELECT count(*) FROM pg_locks WHERE NOT granted") == std::to_string(connection_count);
    });
    target.query("SELECT pg_advisory_unlock(1)");
    for (process& client : clients) client.wait();
  }

  std::string url;

 private:
  [[nodiscard]] string_list build_psql_command(const std::string& sql) const {
    const process_result directory = process({PENSTOCK_ROOT "/testenv/servers", "bin", "postgres-17"}).wait(900s);
    return {fmt::format("{}/psql", trim(directory.out)), "-XAtc", sql, url + "/acc"};
  }

  temporary_directory directory_;
  std::optional<process> process_;
};

// Rejects every login with `sqlstate`, as a server with lc_messages = de_DE does.
class german_server {
 public:
  explicit german_server(const std::string& sqlstate) {
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(static_cast<std::uint16_t>(port_)),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    REQUIRE(bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    REQUIRE(listen(listener_, 4) == 0);
    const std::string fields =
        fmt::format("SSCHWERWIEGEND{0}VFATAL{0}C{1}{0}MAnmeldung abgelehnt{0}{0}", '\0', sqlstate);
    const std::string response = fmt::format("E{0}{0}{0}{1}{2}", '\0', static_cast<char>(fields.size() + 4), fields);
    thread_ = std::jthread([this, response] {
      for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0; close(client)) {
        std::array<char, 1024> startup_message{};
        if (recv(client, startup_message.data(), startup_message.size(), 0) > 0) {
          send(client, response.data(), response.size(), MSG_NOSIGNAL);
        }
      }
    });
  }
  german_server(const german_server&) = delete;
  german_server& operator=(const german_server&) = delete;
  ~german_server() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  void connect() const {
    const postgres::session session(
        postgres::endpoint::parse(fmt::format("postgres://u@127.0.0.1:{}/d?sslmode=disable&gssencmode=disable", port_)),
        {});
  }

 private:
  int port_ = find_free_port();
  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  std::jthread thread_;
};

}  // namespace

TEST_CASE_METHOD(task, "a pooler that shares backends is rejected before any setting changes", "[servers][pooler]") {
  const std::string settings = GENERATE("pool_mode = transaction\ndefault_pool_size = 1", "pool_mode = transaction",
                                        "pool_mode = statement", "pool_mode = transaction\nserver_round_robin = 1");
  CAPTURE(settings);
  run_on_source("CREATE TABLE t(id INT)");
  const pgbouncer pooler(target, settings);
  const std::string count_session_settings =
      "SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name'";
  REQUIRE(pooler.run_psql("SELECT 1") == "1\n");
  if (settings.contains("round_robin")) pooler.fill_pool(*connect_target(), 3);
  target_url = pooler.url + "/acc";
  define("");
  for (const char* command :
       {"check", "sync --until-caught-up", "migrate", "status", "plan", "verify", "reset --yes"}) {
    CAPTURE(command);
    const process_result result = run_command(command);
    CHECK(result.status == 3);
    CHECK_THAT(result.out + result.err, ContainsSubstring("PgBouncer") && ContainsSubstring("pool_mode = session"));
  }
  CHECK(pooler.run_psql(count_session_settings) == "0\n");
  CHECK(pooler.run_psql("SELECT count(*) FROM pg_prepared_statements") == "0\n");
  CHECK(run_on_target("SELECT to_regnamespace('_penstock')") == "");
}

TEST_CASE_METHOD(task, "a pooler in session mode works", "[servers][pooler]") {
  run_on_source("CREATE TABLE t(id INT); INSERT INTO t VALUES (1)");
  const pgbouncer pooler(target, "pool_mode = session");
  target_url = pooler.url + "/acc";
  define("");
  start();
  wait();
  run_on_source("INSERT INTO t VALUES (2)");
  wait();
  require_tables_equal();
}

TEST_CASE_METHOD(task, "the last free connection of a session pool is accepted", "[servers][pooler]") {
  const pgbouncer pooler(target, "pool_mode = session\ndefault_pool_size = 1");
  CHECK(postgres::session(postgres::endpoint::parse(pooler.url + "/acc"), {}).query_value("SHOW timezone") == "UTC");
}

TEST_CASE("a rejected login is classified by its SQLSTATE, in any language", "[unit][connections]") {
  CHECK_THROWS_AS(german_server("3D000").connect(), postgres::missing_database_error);
  CHECK_THROWS_AS(german_server("28P01").connect(), access_denied_error);
  CHECK_THROWS_AS(german_server("28000").connect(), user_error);
  CHECK_THROWS_AS(german_server("42501").connect(), user_error);
  CHECK_THROWS_AS(german_server("57P03").connect(), transient_error);
  CHECK_THROWS_WITH(german_server("53300").connect(), ContainsSubstring(": Anmeldung abgelehnt (SQLSTATE 53300)"));
}

TEST_CASE_METHOD(task, "a database name with repeated whitespace holds the task's state", "[servers][connections]") {
  run_on_source("CREATE TABLE t(id INT); INSERT INTO t VALUES (1)");
  const std::string drop_database = "DROP DATABASE IF EXISTS \"acc  '\t=x\" WITH (FORCE)";
  run_on_target(drop_database);
  target_url = target + "/acc%20%20%27%09%3Dx";
  define("");
  run_command_checked("migrate");
  CHECK(run_on_target("TABLE t", "acc  '\t=x") == "1");
  run_on_target(drop_database);
}

TEST_CASE_METHOD(task, "a failed state connection is not reported as a missing task", "[servers][connections]") {
  run_command_checked("sync --until-caught-up");
  // Drops the connection at each stage of the probe, the login and the first queries.
  proxy target_proxy(target);
  const auto server = postgres::endpoint::parse(target_proxy.url + "/acc?sslmode=disable");
  bool is_found = false;
  for (int byte_count = 1; !is_found; byte_count += 100) {
    CAPTURE(byte_count);
    const int previous_drop_count = target_proxy.get_drop_count();
    target_proxy.drop_after_bytes(byte_count);
    try {
      is_found = state::task_store(server, "acc", {}).find().has_value();
      REQUIRE(is_found);
      CHECK(target_proxy.get_drop_count() == previous_drop_count);
    } catch (const transient_error&) {
      CHECK(target_proxy.get_drop_count() == previous_drop_count + 1);
    }
  }
}

TEST_CASE_METHOD(task, "the state connection disables idle_session_timeout", "[servers][connections]") {
  if (connect_target()->get_server_version() < 140000) SKIP("idle_session_timeout needs PostgreSQL 14");
  run_command_checked("sync --until-caught-up");
  run_on_target("ALTER DATABASE acc SET idle_session_timeout = 700");
  state::task_store store(postgres::endpoint::parse(target_url), "acc", {});
  // A session that became idle later, with the timeout in effect, shows when the timeout has passed.
  const auto witness = connect_target();
  const std::string witness_pid = witness->query_value("SELECT pg_backend_pid()");
  witness->query("RESET idle_session_timeout");
  wait_until("the idle timeout", [&] {
    return run_on_target("SELECT 1 FROM pg_stat_activity WHERE pid = " + witness_pid, "postgres").empty();
  });
  CHECK(store.find().has_value());
}

}  // namespace penstock::testing
