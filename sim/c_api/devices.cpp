// libibverbs: finding, opening and querying devices.
#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>
#include "c_api/provider_table.hpp"
#include "c_api/routing.hpp"

#undef ibv_query_port

namespace {

using namespace verbsim;
using namespace verbsim::c_api;

/// What a context held before it was hooked. verbs.h reaches these from inline functions.
using DeviceHooks = detail::ContextTable<verbs_context*>;

void copy_prefix(void* to, std::size_t room, const void* from, std::size_t size) {
  std::memset(to, 0, room);
  std::memcpy(to, from, std::min(room, size));
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr, std::size_t size) {
  Backend* backend = backend_of(context);
  if (backend == nullptr) return DeviceHooks::find(context)->query_port(context, port, attr, size);
  ibv_port_attr whole{};
  const int code = backend->query_port(context, port, &whole);
  if (code == 0) copy_prefix(attr, size, &whole, sizeof whole);
  return as_code(code);
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attr, std::size_t size) {
  if (size < sizeof attr->orig_attr) return EINVAL;
  Backend* backend = backend_of(context);
  if (!is_simulated(context)) {
    const int code = DeviceHooks::find(context)->query_device_ex(context, input, attr, size);
    return code != 0 || backend == nullptr ? code
                                           : backend->query_device(context, &attr->orig_attr);
  }
  ibv_device_attr_ex whole{};
  const int code = backend->query_device_ex(context, &whole);
  copy_prefix(attr, size, &whole, sizeof whole);
  return code;
}

template <class Function>
Function slot_in(const verbs_context& hooks, Function verbs_context::* slot) {
  return hooks.*slot;
}
template <class Function>
Function slot_in(const verbs_context& hooks, Function ibv_context_ops::* slot) {
  return hooks.context.ops.*slot;
}

/// Stands in a context's `Slot`, for a call that is one of Backend's methods.
template <auto Slot, auto Method, class Result, class Object, class... Arguments>
Result through_backend(Object* object, Arguments... arguments) {
  const detail::CallSite site;
  Backend* backend = backend_of(object);
  if (backend == nullptr)
    return slot_in(*DeviceHooks::find(c_api::context_of(object)), Slot)(object, arguments...);
  return (backend->*Method)(object, arguments...);
}

template <auto Slot, auto Method, class Table>
void divert(Table& table, bool simulated) {
  if (simulated || table.*Slot != nullptr) table.*Slot = through_backend<Slot, Method>;
}

std::nullptr_t not_made(std::string_view call) {
  unsupported(call);
  return nullptr;
}

/// verbs.h would refuse these calls itself, but leave no reason in the summary.
void explain_refusals(verbs_context& hooks) {
  hooks.create_wq = [](auto...) -> ibv_wq* { return not_made("ibv_create_wq"); };
  hooks.ibv_create_flow = [](auto...) -> ibv_flow* { return not_made("ibv_create_flow"); };
  hooks.create_counters = [](auto...) -> ibv_counters* { return not_made("ibv_create_counters"); };
  hooks.alloc_dm = [](auto...) -> ibv_dm* { return not_made("ibv_alloc_dm"); };
  hooks.alloc_null_mr = [](auto...) -> ibv_mr* { return not_made("ibv_alloc_null_mr"); };
}

void hook(ibv_context* context) {
  verbs_context& hooks = *verbs_get_ctx(context);
  const bool simulated = is_simulated(context);
  if (!simulated) DeviceHooks::set(context, new verbs_context{hooks});
  if (simulated) explain_refusals(hooks);
  const auto replace = [simulated](auto& slot, auto own) {
    if (simulated || slot != nullptr) slot = own;
  };
  replace(hooks.query_port, query_port);
  replace(hooks.query_device_ex, query_device_ex);
  divert<&verbs_context::create_qp_ex, &Backend::create_qp_ex>(hooks, simulated);
  divert<&verbs_context::create_cq_ex, &Backend::create_cq_ex>(hooks, simulated);
  divert<&verbs_context::create_srq_ex, &Backend::create_srq_ex>(hooks, simulated);
  divert<&verbs_context::get_srq_num, &Backend::get_srq_num>(hooks, simulated);
  divert<&verbs_context::alloc_parent_domain, &Backend::alloc_parent_domain>(hooks, simulated);
  divert<&verbs_context::alloc_td, &Backend::alloc_td>(hooks, simulated);
  divert<&verbs_context::dealloc_td, &Backend::dealloc_td>(hooks, simulated);
  divert<&verbs_context::open_xrcd, &Backend::open_xrcd>(hooks, simulated);
  divert<&verbs_context::close_xrcd, &Backend::close_xrcd>(hooks, simulated);
  divert<&verbs_context::open_qp, &Backend::open_qp>(hooks, simulated);
  divert<&verbs_context::query_rt_values, &Backend::query_rt_values>(hooks, simulated);
  divert<&ibv_context_ops::alloc_mw, &Backend::alloc_mw>(context->ops, simulated);
  divert<&ibv_context_ops::dealloc_mw, &Backend::dealloc_mw>(context->ops, simulated);
  if (!simulated) return;
  hooks.priv = stand_in_provider_table();
  hooks.advise_mr = [](ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
                       std::uint32_t count) {
    return as_code(backend_of(pd)->advise_mr(pd, advice, flags, list, count));
  };
}

/// The calls that predate ENODATA show an empty entry as zeros.
int query_gid_or_zeros(ibv_context* context, std::uint8_t port, unsigned index,
                       ibv_gid_entry& entry) {
  entry = {};
  const int code = backend_of(context)->query_gid(context, port, index, &entry);
  return code == ENODATA ? 0 : as_minus_one(code);
}

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  const detail::CProcess* process = current_process();
  if (process == nullptr) return next<ibv_get_device_list>(__func__)(num_devices);
  if (num_devices != nullptr) *num_devices = 0;
  if (refused(__func__)) return nullptr;
  if (process->before_listing) process->before_listing();
  std::vector<ibv_device*> devices = process->backend->devices();
  std::erase_if(devices, [&](const ibv_device* device) {
    return !process->device.empty() && process->device != std::data(device->name);
  });
  auto** list = static_cast<ibv_device**>(std::calloc(devices.size() + 1, sizeof(ibv_device*)));
  if (list == nullptr) return nullptr;
  std::ranges::copy(devices, list);
  if (num_devices != nullptr) *num_devices = static_cast<int>(devices.size());
  return list;
}

void ibv_free_device_list(ibv_device** list) {
  if (current_process() == nullptr) {
    next<ibv_free_device_list>(__func__)(list);
  } else {
    std::free(static_cast<void*>(list));
  }
}

__be64 ibv_get_device_guid(ibv_device* device) {
  if (!detail::sim::is_simulated(device)) return next<ibv_get_device_guid>(__func__)(device);
  return static_cast<detail::sim::Device*>(device)->guid;
}

int ibv_get_device_index(ibv_device* device) {
  if (!detail::sim::is_simulated(device)) return next<ibv_get_device_index>(__func__)(device);
  return static_cast<detail::sim::Device*>(device)->index;
}

ibv_context* ibv_open_device(ibv_device* device) {
  const detail::CProcess* process = current_process();
  if (process == nullptr) return next<ibv_open_device>(__func__)(device);
  if (process->before_open && as_code(process->before_open()) != 0) return nullptr;
  ibv_context* context = process->backend->open_device(device);
  if (context != nullptr) hook(context);
  return context;
}

int ibv_close_device(ibv_context* context) {
  if (Backend* backend = backend_of(context)) return as_minus_one(backend->close_device(context));
  // A real context comes here from its backend, even when that closes it unasked.
  delete DeviceHooks::find(context);
  DeviceHooks::erase(context);
  return next<ibv_close_device>(__func__)(context);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  Backend* backend = backend_of(context);
  if (backend == nullptr) return next<ibv_query_device>(__func__)(context, device_attr);
  return as_code(backend->query_device(context, device_attr));
}

int ibv_query_port(ibv_context* context, std::uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  if (backend_of(context) == nullptr)
    return next<ibv_query_port>(__func__)(context, port_num, port_attr);
  return query_port(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                    offsetof(ibv_port_attr, port_cap_flags2));
}

int ibv_query_gid(ibv_context* context, std::uint8_t port_num, int index, ibv_gid* gid) {
  if (backend_of(context) == nullptr)
    return next<ibv_query_gid>(__func__)(context, port_num, index, gid);
  ibv_gid_entry entry{};
  const int result = query_gid_or_zeros(context, port_num, static_cast<unsigned>(index), entry);
  if (result == 0) *gid = entry.gid;
  return result;
}

/// Private to rdma-core, whose tools call it. The type is 1 for RoCE v2, and otherwise 0.
int ibv_query_gid_type(ibv_context* context, std::uint8_t port, unsigned index, int* type) {
  if (backend_of(context) == nullptr)
    return next<ibv_query_gid_type>(__func__)(context, port, index, type);
  ibv_gid_entry entry{};
  const int result = query_gid_or_zeros(context, port, index, entry);
  *type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return result;
}

int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port_num, std::uint32_t gid_index,
                      ibv_gid_entry* entry, std::uint32_t flags, std::size_t entry_size) {
  if (backend_of(context) == nullptr) {
    return next<_ibv_query_gid_ex>(__func__)(context, port_num, gid_index, entry, flags,
                                             entry_size);
  }
  if (flags != 0 || entry_size < sizeof *entry || port_num > UINT8_MAX) return as_code(EINVAL);
  return as_code(backend_of(context)->query_gid(context, static_cast<std::uint8_t>(port_num),
                                                gid_index, entry));
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t max_entries,
                             std::uint32_t flags, std::size_t entry_size) {
  if (backend_of(context) == nullptr)
    return next<_ibv_query_gid_table>(__func__)(context, entries, max_entries, flags, entry_size);
  if (flags != 0 || entry_size < sizeof *entries) return -EINVAL;
  Backend& backend = *backend_of(context);
  ibv_device_attr device{};
  backend.query_device(context, &device);
  std::size_t count = 0;
  for (std::uint8_t number = 1; number <= device.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    backend.query_port(context, number, &port);
    for (int index = 0; index < port.gid_tbl_len; ++index) {
      ibv_gid_entry entry{};
      const int code =
          backend.query_gid(context, number, static_cast<std::uint32_t>(index), &entry);
      if (code == ENODATA) continue;
      if (code != 0) return -code;
      if (count == max_entries) return -EINVAL;
      copy_prefix(reinterpret_cast<std::byte*>(entries) + count++ * entry_size, entry_size, &entry,
                  sizeof entry);
    }
  }
  return static_cast<ssize_t>(count);
}

int ibv_query_pkey(ibv_context* context, std::uint8_t port_num, int index, __be16* pkey) {
  if (backend_of(context) == nullptr)
    return next<ibv_query_pkey>(__func__)(context, port_num, index, pkey);
  return as_minus_one(backend_of(context)->query_pkey(context, port_num, index, pkey));
}

int ibv_get_pkey_index(ibv_context* context, std::uint8_t port_num, __be16 pkey) {
  __be16 entry = 0;
  for (int index = 0; ibv_query_pkey(context, port_num, index, &entry) == 0; ++index) {
    if (entry == pkey) return index;
  }
  return -1;
}

}  // extern "C"
