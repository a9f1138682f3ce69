#include "runner/cli/command_line.hpp"

#include <csignal>

#include <boost/program_options.hpp>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include "connectors/tls_defaults.hpp"
#include "connectors/url_secrets.hpp"
#include "runner/cli/commands.hpp"
#include "runner/config/nearest_word.hpp"
#include "runner/output/logs.hpp"
#include "schema/errors.hpp"
#include "schema/text.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {
namespace {

namespace po = boost::program_options;

constexpr std::string_view task_help =
    "TASK is a task file, or two URLs: mysql://user@host/database postgres://user@host/database";

std::string format_overview() {
  const auto format_line = [](const command& spec) { return fmt::format("  {:<12}{}\n", spec.name, spec.summary); };
  return fmt::format(
      "penstock migrates MySQL databases to PostgreSQL, and keeps them in sync.\n\nUsage: penstock COMMAND "
      "[ARGUMENTS]\n\n{}\n{}\n"
      "penstock COMMAND --help shows its options and an example.\n"
      "Exit status: 0 success; 1 failure, difference or timeout; 2 invalid usage or task file; 3 failed "
      "precondition.\n",
      join(get_commands(), "", format_line), task_help);
}

std::vector<option_spec> list_options(const command& spec) {
  std::vector<option_spec> options = spec.options;
  options.insert(options.end(), get_common_options().begin(), get_common_options().end());
  return options;
}

std::string format_help(const command& spec) {
  const auto format_line = [](const option_spec& option) {
    return fmt::format("  --{:<22}{}\n", fmt::format("{} {}", option.name, option.value), option.help);
  };
  return fmt::format("{}.\n\nUsage: penstock {} {} [OPTIONS]\n{}\nOptions:\n{}\nExample:\n  penstock {} {}\n",
                     spec.summary, spec.name, spec.synopsis,
                     spec.synopsis.starts_with("TASK") ? fmt::format("{}\n", task_help) : "",
                     join(list_options(spec), "", format_line), spec.name, spec.example);
}

template <class range>
std::string find_nearest_name(std::string_view input, const range& candidates) {
  return find_nearest_word(input,
                           split(join(candidates, " ", [](const auto& candidate) { return candidate.name; }), ' '));
}

const command& find_command(const std::string& name) {
  const auto found = std::ranges::find(get_commands(), name, &command::name);
  if (found != get_commands().end()) return *found;
  if (may_contain_secret(name) || name.starts_with('-'))
    throw usage_error("the first argument must be a command; see penstock --help");
  throw usage_error(fmt::format("unknown command {}; did you mean {}?", name, find_nearest_name(name, get_commands())));
}

// Quotes only the option's name: the rest of `argument` may be a password, as in mysql's -pSECRET.
[[noreturn]] void throw_unknown_option(const command& spec, const std::string& argument) {
  static const RE2 option_name("(?i)^(-[^-]|--[a-z-]*?(?:password|pass|pwd|token|secret)|--[a-z-]*)");
  std::string name;
  RE2::PartialMatch(argument, option_name, &name);
  const std::string message = fmt::format("{} has no option {}", spec.name, name);
  if (is_one_of(name, "--json --yes")) throw usage_error(message);
  if (is_one_of(name, "-p --pass") || (name.size() > 2 && is_secret_option(name.substr(name.rfind('-') + 1)))) {
    throw usage_error({.message = message, .hint = "put the password in the URL, ~/.my.cnf or ~/.pgpass"});
  }
  name.erase(0, name.find_first_not_of('-'));
  throw usage_error(fmt::format("{}; did you mean --{}?", message, find_nearest_name(name, list_options(spec))));
}

invocation parse_arguments(const command& spec, const std::vector<std::string>& arguments) {
  po::options_description known_options;
  for (const option_spec& option : list_options(spec)) {
    std::string name(option.name);
    if (name == "help" || name == "yes") name += fmt::format(",{}", name[0]);
    option.value.empty() ? known_options.add_options()(name.c_str(), "")
                         : known_options.add_options()(name.c_str(), po::value<std::string>());
  }
  invocation call{.command = std::string(spec.name)};
  try {
    for (const po::option& parsed :
         po::command_line_parser(arguments)
             .options(known_options)
             .style(po::command_line_style::unix_style ^ po::command_line_style::allow_guessing)
             .run()
             .options) {
      (parsed.position_key >= 0 ? call.operands.emplace_back() : call.options[parsed.string_key]) =
          join(parsed.value, "");
    }
  } catch (const po::unknown_option& error) {
    throw_unknown_option(spec, error.get_option_name());
  } catch (const po::invalid_command_line_syntax& error) {
    // Boost checks the syntax of an option before it checks that the option exists.
    const std::string name = error.get_option_name();
    if (!name.starts_with("--") || known_options.find_nothrow(name.substr(2), false) == nullptr)
      throw_unknown_option(spec, name);
    throw usage_error(error.what());
  } catch (const po::error& error) {
    throw usage_error(error.what());
  }
  return call;
}

void extract_task_arguments(const command& spec, invocation& call) {
  std::size_t task_argument_count = 0;
  if (spec.synopsis.starts_with("TASK"))
    task_argument_count = !call.operands.empty() && call.operands[0].contains("://") ? 2 : 1;
  if (call.operands.size() < task_argument_count + spec.min_operands ||
      call.operands.size() - task_argument_count > spec.max_operands) {
    throw usage_error(fmt::format("usage: penstock {} {}{}", spec.name, spec.synopsis,
                                  task_argument_count == 0 ? "" : fmt::format("\n{}", task_help)));
  }
  const auto end = call.operands.begin() + static_cast<std::ptrdiff_t>(task_argument_count);
  call.task.assign(call.operands.begin(), end);
  call.operands.erase(call.operands.begin(), end);
}

// Commands quote invalid operands and option values in their errors, so a misplaced URL must not reach them.
void reject_misplaced_secrets(const command& spec, const invocation& call) {
  const auto reject = [&](const std::string& argument_name) {
    throw usage_error({.message = argument_name + " looks like a URL or a password, and is not shown",
                       .hint = fmt::format("see penstock {} --help", spec.name)});
  };
  for (const auto& [option, value] : call.options) {
    if (may_contain_secret(value)) reject("the value of --" + option);
  }
  if (spec.synopsis.starts_with("TASK") && std::ranges::any_of(call.operands, may_contain_secret)) {
    reject("an argument after TASK");
  }
}

exit_status dispatch(const std::vector<std::string>& arguments) {
  if (arguments.empty()) {
    fmt::print(stderr, "{}", format_overview());
    return exit_status::usage;
  }
  if (is_one_of(arguments[0], "--help -h help")) {
    fmt::print("{}", arguments.size() > 1 ? format_help(find_command(arguments[1])) : format_overview());
    return exit_status::done;
  }
  if (is_one_of(arguments[0], "--version -v version")) {
    fmt::print("penstock {}\n", PENSTOCK_VERSION);
    return exit_status::done;
  }
  const command& spec = find_command(arguments[0]);
  invocation call = parse_arguments(spec, {arguments.begin() + 1, arguments.end()});
  if (call.has("help")) {
    fmt::print("{}", format_help(spec));
    return exit_status::done;
  }
  extract_task_arguments(spec, call);
  reject_misplaced_secrets(spec, call);
  start_logs(call.has("log-level") ? call.options["log-level"] : "info",
             call.has("log-format") ? call.options["log-format"] : "text");
  const exit_status status = spec.run(call);
  if (std::fflush(stdout) != 0 && errno != EPIPE) throw user_error("cannot write the result to standard output");
  return status;
}

exit_status dispatch_and_report(const std::vector<std::string>& arguments) {
  const auto report = [](std::string_view message, exit_status status) {
    report_error(message);
    return status;
  };
  try {
    return dispatch(arguments);
  } catch (const usage_error& error) {
    return report(error.what(), exit_status::usage);
  } catch (const precondition_error& error) {
    return report(error.what(), exit_status::precondition_failed);
  } catch (const interrupted_error&) {
    return report("interrupted; run the command again to resume", exit_status::failed);
  } catch (const std::runtime_error& error) {
    return report(error.what(), exit_status::failed);
  } catch (const std::exception& error) {
    return report(
        fmt::format("internal error: {}; committed data is not affected; please report this bug", error.what()),
        exit_status::failed);
  }
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);  // a write to a closed socket returns EPIPE instead
  set_tls_defaults();
  return std::to_underlying(dispatch_and_report(arguments));
}

}  // namespace penstock
