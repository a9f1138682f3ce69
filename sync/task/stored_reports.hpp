#pragma once

#include <boost/json/fwd.hpp>

#include "connectors/state/task_store.hpp"
#include "sync/precheck/check_report.hpp"
#include "sync/verify/verification.hpp"

// The latest precheck and verification of a task, stored in the JSON form of `check --json` and `verify --json`.
namespace penstock {

enum class report_kind : std::uint8_t { precheck, verification };

boost::json::object to_json_object(const check_report& report);
boost::json::object to_json_object(const verification& report);

// Both do nothing if the task is not stored.
void save_precheck_report(state::task_store& store, const check_report& report);
void save_verification_report(state::task_store& store, verification report);

// The result contains no row data.
std::optional<state::stored_report> read_report(state::task_store& store, report_kind kind);

}  // namespace penstock
