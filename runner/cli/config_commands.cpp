#include "runner/cli/commands.hpp"
#include "runner/config/object_list.hpp"
#include "runner/config/task_file.hpp"
#include "runner/config/task_text.hpp"

namespace penstock {
namespace {

std::string format_options(const command& spec, std::string_view prefix) {
  const auto format_option = [&](const option_spec& option) { return fmt::format("{}{}", prefix, option.name); };
  return join(spec.options, " ", format_option) + ' ' + join(get_common_options(), " ", format_option);
}

std::string format_bash_completion() {
  const auto format_branch = [](const command& spec) {
    return fmt::format("    {}) words='{}' ;;\n", spec.name, format_options(spec, "--"));
  };
  return fmt::format(
      "_penstock() {{\n  local words typed=${{COMP_WORDS[COMP_CWORD]}}\n  case ${{COMP_WORDS[1]}} in\n{}  esac\n"
      "  if ((COMP_CWORD == 1)); then words='{}'; elif [[ $typed != -* ]]; then return; fi\n"
      "  COMPREPLY=($(compgen -W \"$words\" -- \"$typed\"))\n}}\ncomplete -o default -F _penstock penstock\n",
      join(get_commands(), "", format_branch),
      join(get_commands(), " ", [](const command& spec) { return spec.name; }));
}

std::string format_fish_completion() {
  return join(get_commands(), "", [](const command& spec) {
    return fmt::format(
        "complete -c penstock -f -n __fish_use_subcommand -a {0} -d \"{1}\"\ncomplete -c penstock -n "
        "'__fish_seen_subcommand_from {0}' {2}\n",
        spec.name, spec.summary, format_options(spec, "-l "));
  });
}

}  // namespace

exit_status run_init(const invocation& call) {
  fmt::print("{}", format_task_template(call.operands[0], call.operands[1]));
  return exit_status::done;
}

exit_status run_import(const invocation& call) {
  fmt::print("{}", format_settings(read_object_list(read_file(call.operands[0]), call.operands[0]), {}));
  return exit_status::done;
}

exit_status run_schema(const invocation& /*unused*/) {
  fmt::print("{}", get_task_json_schema());
  return exit_status::done;
}

exit_status run_completion(const invocation& call) {
  const std::string& shell = call.operands[0];
  if (!is_one_of(shell, "bash zsh fish")) throw usage_error("SHELL must be bash, zsh or fish");
  if (shell == "zsh") fmt::print("autoload -U +X bashcompinit && bashcompinit\n");
  fmt::print("{}", shell == "fish" ? format_fish_completion() : format_bash_completion());
  return exit_status::done;
}

}  // namespace penstock
