#include <re2/re2.h>
#include <sys/wait.h>
#include <unistd.h>

#include "connectors/tls_defaults.hpp"
#include "tests/support/http_client.hpp"
#include "tests/support/proxy.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

namespace fs = std::filesystem;

// Resolves to 127.0.0.1 without DNS, but check does not recognize it as local.
constexpr const char* remote_host_name = "0x7f000001";

// Creates NAME.pem and NAME.key. The certificate is self-signed if `is_authority`, and otherwise signed by ca.pem.
void create_certificate(const fs::path& directory, const std::string& name, const std::string& subject,
                        bool is_authority = false) {
  string_list command = split("openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=" + subject, ' ');
  command.insert(command.end(), {"-keyout", directory / (name + ".key"), "-out", directory / (name + ".pem")});
  if (!is_authority)
    command.insert(command.end(),
                   {"-CA", directory / "ca.pem", "-CAkey", directory / "ca.key", "-addext", "basicConstraints=CA:FALSE",
                    "-addext", fmt::format("subjectAltName=DNS:{},DNS:{}", subject, remote_host_name)});
  REQUIRE(process(command).wait().status == 0);
}

std::string dump_state(const task& migration) {
  std::string state_text;
  for (const std::string& table :
       split(migration.run_on_target("SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = '_penstock'"),
             ' ')) {
    const auto target = migration.connect_target();
    target->query("SET bytea_output = escape");
    state_text += target->query_value(fmt::format("SELECT string_agg(t::text, ' ') FROM _penstock.{} t", table));
  }
  return state_text;
}

}  // namespace

TEST_CASE("TLS verifies the CA and the host name, and presents a client certificate",
          "[servers][own-servers][security]") {
  const temporary_directory keys;
  create_certificate(keys.path, "ca", "authority", true);
  create_certificate(keys.path, "other_ca", "other_ca", true);
  create_certificate(keys.path, "server", "localhost");
  create_certificate(keys.path, "client", "acc_tls");
  const std::string key_prefix = keys.path.string() + '/';
  keys.write("hba", "hostssl all acc_tls 127.0.0.1/32 cert\nhost all postgres 127.0.0.1/32 trust\n");
  if (geteuid() == 0)
    REQUIRE(process({"chown", "nobody", key_prefix, key_prefix + "server.key"}).wait().status ==
            0);  // testenv runs PostgreSQL as nobody
  const dedicated_server source(get_source_server_name(),
                                {"--ssl-ca=" + key_prefix + "ca.pem", "--ssl-cert=" + key_prefix + "server.pem",
                                 "--ssl-key=" + key_prefix + "server.key"});
  const dedicated_server target("postgres-17",
                                {fmt::format("-c ssl=on -c ssl_ca_file={0}ca.pem -c ssl_cert_file={0}server.pem -c "
                                             "ssl_key_file={0}server.key -c hba_file={0}hba",
                                             key_prefix)});
  task migration({source.url, target.url});
  migration.run_on_source(
      "CREATE TABLE t(id INT); INSERT INTO t VALUES (1); CREATE USER acc_tls REQUIRE X509; GRANT ALL ON *.* TO "
      "acc_tls");
  migration.run_on_target("CREATE ROLE acc_tls LOGIN; ALTER DATABASE acc OWNER TO acc_tls");
  const auto sync_with_tls = [&](const std::string& side, const std::string& host, const std::string& authority,
                                 bool has_certificate) {
    const bool is_source = side == "source";
    const std::string& server = is_source ? source.url : target.url;
    const std::string client =
        fmt::format("&ssl{1}cert={0}client.pem&ssl{1}key={0}client.key", key_prefix, is_source ? "-" : "");
    (is_source ? migration.source_url : migration.target_url) = fmt::format(
        "{}://acc_tls@{}{}/acc?{}={}{}.pem{}", is_source ? "mysql" : "postgres", host, server.substr(server.rfind(':')),
        is_source ? "ssl-mode=verify_identity&ssl-ca" : "sslmode=verify-full&sslrootcert", key_prefix, authority,
        has_certificate ? client : "");
    migration.define("");
    return migration.run_command("sync --until-caught-up").status;
  };
  for (const std::string side : {"source", "target"}) {
    CAPTURE(side);
    CHECK(sync_with_tls(side, "localhost", "other_ca", true) == 1);
    CHECK(sync_with_tls(side, "127.0.0.1", "ca", true) == 1);
    CHECK(sync_with_tls(side, "localhost", "ca", false) == 1);
    CHECK(sync_with_tls(side, "localhost", "ca", true) == 0);
    if (side == "source") migration.run_command_checked("reset --drop --yes");
  }
  migration.require_tables_equal();

  {
    INFO("the URL takes precedence over an option file");
    const auto check_with_option_file = [&](const std::string& url_ca, const std::string& file_ca) {
      keys.write(".my.cnf", fmt::format("[client]\nssl-mode = REQUIRED\nssl-ca = {}{}.pem\n", key_prefix, file_ca));
      migration.source_url = fmt::format("{}/acc?ssl-ca={}{}.pem", source.url, key_prefix, url_ca);
      migration.define("");
      return migration.run_command("check", {"HOME=" + key_prefix}).out;
    };
    CHECK_THAT(check_with_option_file("other_ca", "ca"), ContainsSubstring("certificate verify failed"));
    CHECK_THAT(check_with_option_file("ca", "other_ca"), ContainsSubstring(" 0 failed"));
  }
  {
    INFO("without a CA file, both connections use the CA certificates that OpenSSL is pointed at");
    migration.source_url =
        fmt::format("mysql://root@localhost{}/acc?ssl-mode=verify_identity", source.url.substr(source.url.rfind(':')));
    migration.target_url =
        fmt::format("postgres://postgres@localhost{}/acc?sslrootcert=system", target.url.substr(target.url.rfind(':')));
    migration.define("");
    CHECK(migration.run_command("check", {"SSL_CERT_FILE=" + key_prefix + "ca.pem"}).status == 0);
    CHECK(migration.run_command("check").status == 3);
  }
  {
    INFO("the options that check recommends work as written");
    const auto connect_with = [&](const std::string& source_options, const std::string& target_options) {
      const auto build_url = [](std::string url, const std::string& options) {
        RE2::Replace(&url, "127.0.0.1", remote_host_name);
        return url + "/acc?" + options;
      };
      migration.source_url = build_url(source.url, source_options);
      migration.target_url = build_url(target.url, target_options);
      migration.define("");
      return migration.run_command("check").out;
    };
    const std::string report = connect_with("ssl-mode=disabled", "sslmode=disable");
    std::string source_options;
    std::string target_options;
    REQUIRE(RE2::PartialMatch(report, R"((?s)add (\S+)CA_FILE.*add (\S+)CA_FILE)", &source_options, &target_options));
    CHECK_THAT(connect_with(source_options + key_prefix + "ca.pem", target_options + key_prefix + "ca.pem"),
               ContainsSubstring(" 0 failed") && !ContainsSubstring("not encrypted"));
  }
}

TEST_CASE_METHOD(task, "a password may contain any character, and no output contains it or a dropped column",
                 "[servers][security]") {
  const std::string password = "hunter2 @:/?#%&=+'\"\\$";
  run_on_source(
      fmt::format("DROP USER IF EXISTS acc_odd; CREATE USER acc_odd IDENTIFIED BY {}; GRANT ALL ON *.* TO acc_odd",
                  quote_mysql_string(password)));
  run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY, card VARCHAR(20), flag INT); INSERT INTO t VALUES (1, 'hunter2\\0', 1)");
  const int port = find_free_port();
  source_url = "mysql://acc_odd:${SECRET}" + source_url.substr(source_url.rfind('@'));
  if (target.rfind(':', target.rfind('@')) < target.find("://") + 1)
    target_url.insert(target_url.rfind('@'), ":${SECRET}");
  define(
      fmt::format("listen: {}\nobjects: {{acc.t: {{where: card <> '', columns: {{card: {{drop: true}}, flag: {{type: "
                  "boolean}}}}}}}}",
                  port));
  CHECK(run_command("status").status == 2);
  const string_list secret{"SECRET=" + password};
  runner.emplace(build_command("sync --log-level debug"), secret);
  REQUIRE(run_command("wait --timeout 60", secret).status == 0);
  std::string output = send_http_request(port, {"/state"}).body + send_http_request(port, {"/metrics"}).body;
  run_on_source("INSERT INTO t VALUES (2, 'hunter2', 5)");
  output += runner.value().wait().err;
  for (const char* line : {"status", "status --json", "check", "plan --json", "history", "verify"}) {
    const process_result result = run_command(line, secret);
    output += result.out + result.err;
  }
  output += process({PENSTOCK_PROGRAM, "init", "mysql://a:hunter2@h/d", "postgres://h/d?password=hunter2"}).wait().out;
  CHECK_THAT(output + dump_state(*this), ContainsSubstring("flag") && !ContainsSubstring("hunter2"));
}

TEST_CASE("OpenSSL defaults to the system's CA certificates, not to those of the toolchain", "[unit][security]") {
  // A child process keeps the modified environment away from the other tests.
  const pid_t child = fork();
  if (child == 0) {
    clearenv();
    set_tls_defaults();
    const bool uses_system_paths = get_environment_variable("SSL_CERT_FILE").starts_with("/etc/") &&
                                   get_environment_variable("SSL_CERT_DIR").starts_with("/etc/") &&
                                   get_environment_variable("OPENSSL_CONF") == "/dev/null";
    _exit(uses_system_paths ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a MariaDB account with ed25519 authentication connects", "[servers][own-servers][security]") {
  const dedicated_server source("mariadb-10.11", {"--plugin-load-add=auth_ed25519"});
  task migration({.source = source.url});
  const auto migrate_with = [&](const std::string& password) {
    migration.source_url = fmt::format("mysql://acc_ed:{}{}/acc", password, source.url.substr(source.url.rfind('@')));
    migration.define("");
    return migration.run_command("migrate");
  };
  migration.run_on_source(
      "CREATE TABLE t(id INT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE USER acc_ed IDENTIFIED VIA ed25519 USING "
      "PASSWORD('hunter2'); GRANT ALL ON *.* TO acc_ed");
  CHECK_THAT(migrate_with("hunter3").err, ContainsSubstring("Access denied"));
  CHECK(migrate_with("hunter2").status == 0);
  CHECK(migration.run_on_target("TABLE t") == "1");
}

TEST_CASE_METHOD(task, "state in a newer format is rejected", "[servers][security]") {
  run_command_checked("sync --until-caught-up");
  run_on_target("UPDATE _penstock.format SET version = 999");
  for (const char* line : {"sync", "status", "reset --yes"}) {
    const process_result result = run_command(line);
    CHECK(result.status == 3);
    CHECK_THAT(result.err, ContainsSubstring("newer penstock"));
  }
}

}  // namespace penstock::testing
