#include <verbsim/verbs.hpp>

// Each `#if` holds a mistake, and its `#else` the nearest correct code. CMake compiles the file
// once for each mistake, which must fail with the error named, and once with none, which must
// compile.
using namespace verbsim;

struct Objects {
  ProtectionDomain pd;
  CompletionQueue cq;
  QueuePair<Rc> rc;
  QueuePair<Uc> uc;
  QueuePair<Ud> ud;
  Region<> local;
  Region<Access::remote_read> read_only;
  AddressHandle path;
  RemoteSlice remote;
  Completion completion;
};

static void use(const auto& /*value*/) {}

[[maybe_unused]] static void misuse(Objects& o) {
#if defined(read_on_ud)  // no matching
  use(o.ud.post(Read{o.remote, o.local.slice()}));
#elif defined(read_on_uc)  // no matching
  use(o.uc.post(Read{o.remote, o.local.slice()}));
#else
  use(o.rc.post(Read{o.remote, o.local.slice()}));
#endif

#if defined(atomic_in_a_uc_batch)  // no matching
  use(o.uc.post(Send{}, FetchAdd{o.remote, 1, o.local.slice()}));
#elif defined(receive_in_a_send_batch)  // no matching
  use(o.rc.post(Send{}, Receive{}));
#else
  use(o.rc.post(Send{}, FetchAdd{o.remote, 1, o.local.slice()}));
#endif

#if defined(datagram_with_no_destination)  // no matching
  use(o.ud.post(Send{o.local.slice()}));
#else
  use(o.ud.post(SendTo{o.path.destination(), o.local.slice()}));
#endif

#if defined(receive_into_read_only_memory)  // conver
  use(o.rc.post(Receive{o.read_only.slice()}));
#elif defined(send_from_unregistered_memory)  // conver
  use(o.rc.post(Send{o.read_only.bytes()}));
#elif defined(inline_read)                    // conver
  use(o.rc.post(Read{o.remote, Inline{o.local.bytes()}}));
#else
  use(o.rc.post(Send{o.read_only.slice()}, Send{Inline{o.local.bytes()}}));
#endif

#if defined(sharing_a_local_region)  // deleted|no matching
  use(o.local.remote());
#elif defined(slice_of_a_temporary_region)  // deleted
  use(Region<>(o.pd, 64).slice());
#else
  use(o.read_only.remote());
#endif

#if defined(window_on_a_plain_region)  // no matching
  use(MemoryWindow<2>{o.pd}.bind(o.rc, o.local, {}));
#elif defined(xrc_send_with_no_srq)  // no matching
  use(QueuePair<XrcSend>{o.pd, o.cq}.post(Send{}));
#else
  use(QueuePair<XrcSend>{o.pd, o.cq}.post(ViaSrq{1, Send{}}));
#endif

#if defined(retries_on_uc)  // no matching
  o.uc.modify(Rc::ReadyToSend{});
#elif defined(connecting_ud)  // no matching|constraints not satisfied
  o.ud.connect(o.rc.address());
#else
  o.uc.connect(o.rc.address(), Uc::ReadyToSend{});
#endif

#if defined(length_of_an_unchecked_completion)  // no member
  use(o.completion.bytes);
#else
  use(o.completion.success().value_or(Success{}).bytes);
#endif

#if defined(ignoring_a_failed_post)  // nodiscard
  o.rc.post(Send{});
#elif defined(copying_a_handle)  // deleted
  const CompletionQueue other = o.cq;
#else
  const CompletionQueue other = std::move(o.cq);
#endif
}
