#include <cstring>
#include <fstream>

#include "connectors/errors.hpp"
#include "connectors/postgres/introspection.hpp"
#include "connectors/url_secrets.hpp"
#include "runner/config/task_file.hpp"
#include "runner/output/terminal.hpp"
#include "schema/rules/selection.hpp"
#include "sync/runtime/task_connections.hpp"
#include "sync/task/settings_history.hpp"

namespace penstock {
namespace {

template <class function>
bool is_access_denied(const function& connect) {
  try {
    connect();
    return false;
  } catch (const access_denied_error&) {
    return true;
  }
}

void prompt_for_passwords(task_spec& spec) {
  if (!spec.source.password && is_access_denied([&] { mysql::session(spec.source, {}); })) {
    spec.source.password = prompt_for_secret(fmt::format("Password for {}: ", spec.source.to_display_text()));
  }
  const auto connect = [&] {
    postgres::connect_to_any_database(spec.target.with_database(get_state_database(spec.definition)), {});
  };
  if (spec.target.get_parameter("password").empty() && is_access_denied(connect)) {
    spec.target.parameters["password"] =
        prompt_for_secret(fmt::format("Password for {}: ", spec.target.to_display_text()));
  }
}

// Two URLs identify a task but have no settings, so the stored ones apply.
void apply_stored_settings(task_spec& spec) {
  task_connections connections(spec, {});
  try {
    connections.get_store();
  } catch (const std::runtime_error&) {
    return;  // the command gets the same error and reports it
  }
  const auto stored = connections.get_store().find();
  if (!stored || stored->definition.source_database != spec.definition.source_database) return;
  spec.definition = read_desired_settings(connections.get_store(), *stored).definition;
  spec.tuning = stored->tuning;
}

}  // namespace

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 65536> buffer{}; file && text.size() <= max_file_bytes;) {
    text.append(buffer.data(), static_cast<std::size_t>(file.read(buffer.data(), buffer.size()).gcount()));
  }
  if (text.size() > max_file_bytes)
    throw usage_error(fmt::format("{} exceeds the size limit of {} MiB; check the path", path, max_file_bytes >> 20));
  // `path` may be a mistyped URL.
  if (!file.eof())
    throw usage_error(
        fmt::format("cannot read {}: {}", may_contain_secret(path) ? "that file" : path, std::strerror(errno)));
  return text;
}

task_file create_task_from_urls(const std::string& source, const std::string& target) {
  task_spec spec{.source = mysql::endpoint::parse(source), .target = postgres::endpoint::parse(target)};
  spec.name = spec.source.database.empty() ? "default" : spec.source.database;
  spec.definition.source_database = spec.source.database;
  spec.definition.target_database = spec.target.get_database();
  return {.spec = std::move(spec)};
}

task_file load_task(const std::vector<std::string>& argument) {
  task_file task = argument.size() == 2 ? create_task_from_urls(argument[0], argument[1])
                                        : parse_task_file(read_file(argument.at(0)), argument[0]);
  if (is_terminal(stdin)) prompt_for_passwords(task.spec);
  if (argument.size() == 2) apply_stored_settings(task.spec);
  return task;
}

}  // namespace penstock
