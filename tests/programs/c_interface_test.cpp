// libibverbs and librdmacm as a program sees them under `verbsim exec`. It links no simulator.
#define BOOST_TEST_MODULE c_interface
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <boost/test/unit_test.hpp>
#include <csignal>
#include <thread>
#include <verbsim/cm.hpp>
#include <verbsim/verbs.hpp>

namespace {

using namespace std::chrono_literals;
using namespace verbsim;

bool readable(int fd, int milliseconds) {
  pollfd file{fd, POLLIN, 0};
  return poll(&file, 1, milliseconds) == 1;
}

template <class Object>
Object* made(Object* object) {
  if (object == nullptr) throw std::system_error(errno, std::generic_category());
  return object;
}

ibv_wc_status next_status(const CompletionQueue& cq) { return cq.wait(60s).value().status(); }

struct Adapter {
  Device device;
  ProtectionDomain pd{device};
  CompletionChannel channel{device};
  CompletionQueue cq{device, 4096, &channel};
  Region<Access::all> memory{pd, 64 * KiB};
  QueuePair<Rc> qp{pd, cq};
};

struct Loopback : Adapter {
  Loopback() { qp.connect(qp.address()); }
};

/// A forked process, killed at the latest when the test ends.
class Peer {
 public:
  template <class Body>
  explicit Peer(Body body) : process_(fork()) {
    if (process_ != 0) return;
    try {
      body();
    } catch (const std::exception& error) {
      std::puts(error.what());
    }
    _exit(1);
  }
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() { end(); }

  void end() {
    if (process_ <= 0) return;
    ::kill(process_, SIGKILL);
    waitpid(std::exchange(process_, 0), nullptr, 0);
  }

 private:
  pid_t process_;
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(a_completion_channel_works_with_poll_and_epoll, Loopback) {
  const int fd = channel.native()->fd;
  const int events = epoll_create1(0);
  epoll_event event{EPOLLIN | EPOLLET, {}};
  BOOST_REQUIRE(epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) == 0);
  fcntl(fd, F_SETFL, O_NONBLOCK);
  for (int round = 0; round < 3; ++round) {
    ibv_cq* woken = nullptr;
    void* context = nullptr;
    BOOST_TEST(ibv_req_notify_cq(cq.native(), 0) == 0);
    BOOST_TEST(!readable(fd, 10));
    BOOST_TEST(ibv_get_cq_event(channel.native(), &woken, &context) == -1);
    BOOST_TEST(errno == EAGAIN);
    BOOST_TEST(qp.post(Write{memory.slice(0, 8), memory.remote().slice(8, 8)}).error == 0);
    BOOST_TEST(epoll_wait(events, &event, 1, 60'000) == 1);
    BOOST_TEST(readable(fd, 0));
    BOOST_REQUIRE(ibv_get_cq_event(channel.native(), &woken, &context) == 0);
    BOOST_TEST(woken == cq.native());
    ibv_ack_cq_events(woken, 1);
    BOOST_TEST(next_status(cq) == IBV_WC_SUCCESS);
  }
  close(events);
}

BOOST_FIXTURE_TEST_CASE(async_fd_wakes_for_an_event, Adapter) {
  QueuePair<Rc> target{pd, cq};
  qp.connect(target.address());
  target.connect(qp.address());
  const Region<> closed{pd, 64};
  const int fd = device.native()->async_fd;
  BOOST_TEST(!readable(fd, 10));
  ibv_sge from = memory.slice(0, 8).native();
  ibv_send_wr write{};
  write.opcode = IBV_WR_RDMA_WRITE;
  write.sg_list = &from;
  write.num_sge = 1;
  write.wr.rdma = {closed.slice().native().addr, closed.native()->rkey};
  ibv_send_wr* refused = nullptr;
  BOOST_TEST(ibv_post_send(qp.native(), &write, &refused) == 0);
  BOOST_REQUIRE(readable(fd, 60'000));
  ibv_async_event event{};
  BOOST_REQUIRE(ibv_get_async_event(device.native(), &event) == 0);
  BOOST_TEST(event.event_type == IBV_EVENT_QP_ACCESS_ERR);
  BOOST_TEST(event.element.qp == target.native());
  ibv_ack_async_event(&event);
  BOOST_TEST(!readable(fd, 0));
}

BOOST_FIXTURE_TEST_CASE(threads_share_a_qp_and_a_cq, Loopback) {
  constexpr std::uint64_t each = 5000;
  constexpr std::uint64_t threads = 4;
  std::atomic<std::uint64_t> completed = 0;
  std::atomic<std::uint64_t> failed = 0;
  const auto work = [&] {
    const FetchAdd add{
        .target = memory.remote().slice(0, 8), .add = 1, .original = memory.slice(8, 8)};
    for (std::uint64_t posted = 0; completed < threads * each && failed == 0;) {
      if (posted < each && qp.post(add).error == 0) ++posted;
      if (const auto done = cq.wait(0s)) ++(done->success() ? completed : failed);
    }
  };
  {
    std::vector<std::jthread> workers(threads);
    for (std::jthread& worker : workers) worker = std::jthread{work};
  }
  std::uint64_t sum = 0;
  std::memcpy(&sum, memory.bytes().data(), sizeof sum);
  BOOST_TEST(failed == 0U);
  BOOST_TEST(sum == threads * each);
}

BOOST_FIXTURE_TEST_CASE(an_extended_cq_is_polled_in_place, Adapter) {
  ibv_cq_init_attr_ex wanted{};
  wanted.cqe = 16;
  wanted.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM;
  ibv_cq_ex* extended = made(ibv_create_cq_ex(device.native(), &wanted));
  ibv_qp_init_attr_ex shape{};
  shape.send_cq = cq.native();
  shape.recv_cq = ibv_cq_ex_to_cq(extended);
  shape.cap = {4, 4, 1, 1, 0};
  shape.qp_type = IBV_QPT_UD;
  shape.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  shape.pd = pd.native();
  shape.send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM;
  ibv_qp* own = made(ibv_create_qp_ex(device.native(), &shape));
  ibv_qp_attr step{};
  step.port_num = 1;
  step.qkey = 7;
  for (const auto& [state, mask] :
       {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
    step.qp_state = state;
    BOOST_REQUIRE(ibv_modify_qp(own, &step, mask | IBV_QP_STATE) == 0);
  }
  ibv_sge buffer = memory.slice().native();
  ibv_recv_wr receive{5, nullptr, &buffer, 1};
  ibv_recv_wr* refused = nullptr;
  BOOST_TEST(ibv_post_recv(own, &receive, &refused) == 0);
  ibv_poll_cq_attr polling{};
  BOOST_TEST(ibv_start_poll(extended, &polling) == ENOENT);

  const AddressHandle self{pd, qp.address()};
  ibv_qp_ex* builder = ibv_qp_to_qp_ex(own);
  for (const bool keep : {false, true}) {
    ibv_wr_start(builder);
    builder->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_send_imm(builder, keep ? 42 : 13);
    ibv_wr_set_ud_addr(builder, self.native(), own->qp_num, 7);
    ibv_wr_set_sge(builder, buffer.lkey, buffer.addr + 1000, 100);
    if (!keep) ibv_wr_abort(builder);
  }
  BOOST_TEST(ibv_wr_complete(builder) == 0);
  BOOST_TEST(next_status(cq) == IBV_WC_SUCCESS);
  BOOST_REQUIRE(ibv_start_poll(extended, &polling) == 0);
  BOOST_TEST(extended->wr_id == 5U);
  BOOST_TEST(ibv_wc_read_byte_len(extended) == 140U);
  BOOST_TEST(ibv_wc_read_imm_data(extended) == 42U);
  BOOST_TEST(ibv_next_poll(extended) == ENOENT);
  ibv_end_poll(extended);
  BOOST_TEST(ibv_destroy_qp(own) == 0);
  BOOST_TEST(ibv_destroy_cq(ibv_cq_ex_to_cq(extended)) == 0);
}

BOOST_FIXTURE_TEST_CASE(what_is_not_simulated_says_so, Loopback) {
  const auto refused = [](const void* made) {
    return made == nullptr && std::exchange(errno, 0) == EOPNOTSUPP;
  };
  ibv_context* context = device.native();
  ibv_alloc_dm_attr device_memory{64, 0, 0};
  ibv_wq_init_attr queue{};
  ibv_flow_attr flow{};
  ibv_counters_init_attr counters{};
  ibv_ece options{};
  ibv_qp_rate_limit_attr rate{};
  BOOST_TEST(refused(ibv_alloc_dm(context, &device_memory)));
  BOOST_TEST(refused(ibv_create_wq(context, &queue)));
  BOOST_TEST(refused(ibv_create_flow(qp.native(), &flow)));
  BOOST_TEST(refused(ibv_create_counters(context, &counters)));
  BOOST_TEST(refused(ibv_alloc_null_mr(pd.native())));
  BOOST_TEST(refused(ibv_import_pd(context, 1)));
  BOOST_TEST(refused(ibv_import_mr(pd.native(), 1)));
  BOOST_TEST(refused(ibv_import_dm(context, 1)));
  BOOST_TEST(refused(ibv_reg_dmabuf_mr(pd.native(), 0, 64, 0, -1, 0)));
  BOOST_TEST(ibv_query_ece(qp.native(), &options) == EOPNOTSUPP);
  BOOST_TEST(ibv_set_ece(qp.native(), &options) == EOPNOTSUPP);
  BOOST_TEST(ibv_modify_qp_rate_limit(qp.native(), &rate) == EOPNOTSUPP);
}

BOOST_AUTO_TEST_CASE(a_program_that_loads_the_library_itself_gets_the_device) {
  void* library = dlopen("libibverbs.so.1", RTLD_NOW);
  BOOST_REQUIRE(library != nullptr);
  const auto find = [&]<class Function>(Function*, const char* name) {
    void* symbol = dlvsym(library, name, "IBVERBS_1.1");
    BOOST_REQUIRE(symbol != nullptr);
    return reinterpret_cast<Function*>(symbol);
  };
  int count = 0;
  ibv_device** list = find(ibv_get_device_list, "ibv_get_device_list")(&count);
  BOOST_REQUIRE(count == 1);
  BOOST_TEST(find(ibv_get_device_name, "ibv_get_device_name")(*list) == "mlx5_0");
  ibv_context* context = find(ibv_open_device, "ibv_open_device")(*list);
  BOOST_REQUIRE(context != nullptr);
  BOOST_TEST(find(ibv_close_device, "ibv_close_device")(context) == 0);
  find(ibv_free_device_list, "ibv_free_device_list")(list);
  dlclose(library);
}

BOOST_FIXTURE_TEST_CASE(a_write_to_an_unmapped_region_spares_the_new_owner, Loopback) {
  constexpr std::size_t size = 8 * KiB;
  const auto map = [](void* where, std::size_t length, int flags) {
    return static_cast<std::byte*>(
        mmap(where, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
  };
  std::byte* pages = map(nullptr, size, 0);
  const Region<Access::all> region{pd, std::span{pages, size}};
  munmap(pages, size / 2);
  BOOST_REQUIRE(map(pages, size / 2, MAP_FIXED_NOREPLACE) == pages);
  BOOST_REQUIRE(map(pages + size / 2, size / 2, MAP_FIXED) == pages + size / 2);
  std::ranges::fill(memory.bytes(), std::byte{1});
  BOOST_TEST(qp.post(Write{memory.slice(0, size), region.remote()}).error == 0);
  BOOST_TEST(next_status(cq) == IBV_WC_SUCCESS);
  BOOST_TEST(std::count(pages, pages + size, std::byte{1}) == 0);
  munmap(pages, size);
}

BOOST_FIXTURE_TEST_CASE(a_sleeping_peer_serves_reads_and_a_killed_one_is_noticed, Adapter) {
  const Listener<Rc> listener{device, {"127.0.0.1"}};
  const SocketAddress address = listener.address();
  std::array<int, 2> test_is_alive{};
  BOOST_REQUIRE(pipe(test_is_alive.data()) == 0);
  Peer peer{[&] {
    close(test_is_alive[1]);
    const Adapter own;
    own.memory.bytes()[0] = std::byte{77};
    const RemoteSlice offered = own.memory.remote();
    const Connection connection{
        own.device, own.qp, address, {.private_data = std::as_bytes(std::span{&offered, 1})}};
    // Its child outlives it, and must not keep its connection alive.
    static_cast<void>(fork());
    readable(test_is_alive[0], -1);
  }};
  Connection connection = listener.next(60s).value().accept(qp);
  RemoteSlice offered{};
  std::memcpy(&offered, connection.private_data().data(), sizeof offered);
  const Read read{offered, memory.slice()};
  BOOST_TEST(!connection.disconnected(200ms));
  BOOST_TEST(qp.post(read).error == 0);
  BOOST_TEST(next_status(cq) == IBV_WC_SUCCESS);
  BOOST_TEST((memory.bytes()[0] == std::byte{77}));

  peer.end();
  BOOST_TEST(qp.post(read).error == 0);
  BOOST_TEST(next_status(cq) == IBV_WC_RETRY_EXC_ERR);
  BOOST_TEST(connection.disconnected(60s));
  for (const int end : test_is_alive) close(end);
}
