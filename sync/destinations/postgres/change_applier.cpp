#include "sync/destinations/postgres/change_applier.hpp"

#include <algorithm>

namespace penstock {
namespace {

const cascade_link& find_cascade_link(const routing_table& routes, const change& cascade) {
  for (const object_id parent : routes.at(cascade.object).parents) {
    for (const cascade_link& link : routes.at(parent).children) {
      if (link.child == cascade.object && link.foreign_key_index == cascade.link) return link;
    }
  }
  throw std::logic_error("a cascade change references a foreign key index that its table does not have");
}

// Whether a pending SET NULL may produce the values by which a row without a key is deleted.
bool may_match_set_null(const table_plan& plan, std::string_view key) {
  byte_reader reader(key);
  return std::ranges::any_of(plan.key, [&](std::size_t field) {
    const auto cascades_to_field = [&](const foreign_key& constraint) {
      return constraint.cascades() && std::ranges::any_of(constraint.columns, [&](const std::string& name) {
               return plan.source.find_column(name) == plan.fields[field].source;
             });
    };
    return is_null_field(read_field(reader)) && std::ranges::any_of(plan.source.foreign_keys, cascades_to_field);
  });
}

}  // namespace

void change_applier::add(const change& row_change) {
  // A multi-table DELETE logs rows that a cascade has already deleted, so deletes run first wherever the two commute.
  if (!row_change.is_cascade() && !cascade_targets_.empty() && cascade_targets_.contains(row_change.object)) {
    const route& table = routes_.at(row_change.object);
    const bool commutes = row_change.kind == change_kind::remove &&
                          (table.plan->has_key || !may_match_set_null(*table.plan, row_change.key)) &&
                          (table.children.empty() || !updated_targets_.contains(row_change.object));
    if (!commutes && row_change.kind != change_kind::substituted_value) run_cascades();
  }
  auto found = batches_.find(row_change.object);
  if (found == batches_.end() || row_change.kind > change_kind::remove) {
    const auto destination = scope_.find_apply_target(row_change.object);
    if (!destination) {
      scope_.append_to_backlog(row_change);
    } else if (row_change.is_cascade()) {
      add_cascade(row_change);
    } else if (row_change.kind == change_kind::substituted_value) {
      session_.get_store().record_substituted_values(destination->plan->source.name,
                                                     {{read_substituted_value(row_change.row)}});
    } else {
      batches_.emplace(row_change.object, *destination).first->second.changes.add(row_change);
    }
  } else if (!found->second.changes.add(row_change)) {
    flush_all();
    add(row_change);
  }
}

void change_applier::add_cascade(const change& row_change) {
  const cascade_link& link = find_cascade_link(routes_, row_change);
  const bool is_update = row_change.kind == change_kind::cascade_update;
  // One cascading update can produce the key of the next, so they run one at a time.
  if (is_update) run_cascades();
  bool must_run_now = is_update;
  if (cascades_[{&link, row_change.kind}].empty()) {
    std::set<object_id> affected_objects = routes_.get_descendants(link.child);
    // Cascades must be appended to a backlog in order, each with its own position.
    must_run_now =
        must_run_now || std::ranges::any_of(affected_objects, [&](object_id id) {
          return routes_.at(id).state == table_state::loading && routes_.at(link.child).state == table_state::streaming;
        });
    affected_objects.insert(link.child);
    for (const object_id id : affected_objects) {
      const auto sets_null = [](const foreign_key& key) { return key.on_delete == referential_action::set_null; };
      if (!routes_.at(id).plan || std::ranges::none_of(routes_.at(id).plan->source.foreign_keys, sets_null)) continue;
      updated_targets_.merge(routes_.get_descendants(id));
      updated_targets_.insert(id);
    }
    cascade_targets_.merge(affected_objects);
  }
  last_cascade_start_ = row_change.at;
  if (is_update) {
    write_batches(&cascade_targets_);
    cascade_executor_.run(link, row_change.kind, {&row_change.key, 1}, row_change.row, row_change.at);
  } else {
    cascades_[{&link, row_change.kind}].push_back(row_change.key);
  }
  if (must_run_now) run_cascades();
}

void change_applier::write_batches(const std::set<object_id>* object_filter) {
  const auto is_selected = [&](const auto& entry) {
    return object_filter == nullptr || object_filter->contains(entry.first);
  };
  std::vector<table_batch*> selected_batches;
  for (auto& entry : batches_) {
    if (is_selected(entry)) selected_batches.push_back(&entry.second);
  }
  std::ranges::sort(selected_batches, {}, [](const table_batch* batch) { return batch->destination.plan->id; });
  drift_count_ += execute_batches(session_, routes_, selected_batches);
  std::erase_if(batches_, is_selected);
}

void change_applier::run_cascades() {
  if (cascade_targets_.empty()) return;
  write_batches(&cascade_targets_);
  for (const auto& [kind, keys] : cascades_)
    cascade_executor_.run(*kind.first, kind.second, keys, "", last_cascade_start_);
  cascades_.clear();
  cascade_targets_.clear();
  updated_targets_.clear();
}

void change_applier::flush_all() {
  write_batches(nullptr);
  run_cascades();
}

std::uint64_t change_applier::flush() {
  flush_all();
  return std::exchange(drift_count_, 0);
}

}  // namespace penstock
