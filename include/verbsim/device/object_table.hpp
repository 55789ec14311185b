#pragma once

#include <fmt/format.h>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/device/completions.hpp>
#include <verbsim/model/charges.hpp>

namespace verbsim::detail::sim {

// What creating and destroying any object involves, with libibverbs' conventions for errors.

[[nodiscard]] inline std::nullptr_t refuse_object(const AdapterState& adapter,
                                                  std::string_view call, const Refusal& refusal) {
  errno = adapter.refuse(call, refusal);
  return nullptr;
}

/// `held` objects are in this model, and the host's other processes may hold more.
inline Refusal room_for(ibv_context* context, std::string_view call, std::string_view what,
                        std::size_t held, std::uint32_t limit) {
  const model::Process& process = *context_of(context).process;
  const std::uint64_t used =
      process.cluster.host(process.host)
          .objects_in_use(model::sort_made_by(call), context_of(context).adapter, held, limit);
  return used < limit ? Refusal{}
                      : Refusal{ENOMEM, fmt::format("all {} {} are in use", limit, what)};
}

inline model::PinnedMemory& pinned_by(ibv_context* context) {
  return context_of(context).process->pinned;
}

/// False sets errno. Whoever set the limit records the reason.
inline bool may_pin(ibv_context* context, std::string_view call, const model::Charge& charge) {
  const int code = pinned_by(context).admit(call, charge);
  if (code != 0) errno = code;
  return code == 0;
}

/// Events that nobody has read yet go with their object.
inline void withdraw_events(ibv_context* context, const void* object) {
  retain(context_of(context).events, [object](const ibv_async_event& event) {
    return static_cast<const void*>(event.element.qp) != object;
  });
}

/// Frees an object that has been destroyed, or leaves it inert for its owner to keep.
template <class Object>
void discard(std::unique_ptr<Object> object) {
  if (object->context == nullptr || !context_of(object->context).owner->keeps_destroyed_objects)
    return;
  if constexpr (requires { object->pin; }) object->pin.reset();
  if constexpr (std::is_same_v<Object, Cq>) object->entries = {};
  if constexpr (std::is_same_v<Object, Channel>) object->fired.truncate(0);
  if constexpr (std::is_same_v<Object, Qp>) object->attr.qp_state = IBV_QPS_RESET;
  Owner& owner = *context_of(object->context).owner;
  owner.keep(std::move(object));
}

template <class Object>
class ObjectTable {
 public:
  [[nodiscard]] std::size_t size() const { return objects_.size(); }

  Object& add(ibv_context* context) {
    auto object = std::make_unique<Object>();
    object->context = context;
    const Object* key = object.get();
    return *objects_.emplace(key, std::move(object)).first->second;
  }

  int remove(const AdapterState& adapter, Object& object, std::string_view call,
             std::size_t users) {
    if (users != 0) return adapter.refuse(call, {EBUSY, "other objects still use it"});
    withdraw_events(object.context, &object);
    discard(std::move(objects_.extract(&object).mapped()));
    return 0;
  }

  template <class Predicate>
  [[nodiscard]] std::vector<Object*> all(Predicate wanted) const {
    std::vector<Object*> found;
    for (const auto& [key, object] : objects_) {
      if (wanted(*object)) found.push_back(object.get());
    }
    return found;
  }
  [[nodiscard]] std::vector<Object*> of(const ibv_context* context) const {
    return all([context](const Object& object) { return object.context == context; });
  }
  void remove_all(const ibv_context* context) {
    for (const Object* object : of(context)) discard(std::move(objects_.extract(object).mapped()));
  }

 private:
  std::unordered_map<const Object*, std::unique_ptr<Object>> objects_;
};

}  // namespace verbsim::detail::sim
