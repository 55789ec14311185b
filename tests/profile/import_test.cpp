#include <boost/algorithm/string/replace.hpp>
#include <verbsim/scenario/load_profile.hpp>

#include "report/profile_writer.hpp"
#include "support.hpp"

BOOST_AUTO_TEST_SUITE(profile_files)
using namespace support;
using boost::algorithm::replace_all_copy;

static const std::string devinfo =
    "hca_id:\tmlx5_3\n"
    "\ttransport:\t\t\tInfiniBand (0)\n"
    "\tfw_ver:\t\t\t\t16.35.2000\n"
    "\tvendor_id:\t\t\t0x02c9\n"
    "\tvendor_part_id:\t\t\t4121\n"
    "\tphys_port_cnt:\t\t\t1\n"
    "\tmax_qp_wr:\t\t\t8192\n"
    "\tmax_sge:\t\t\t28\n"
    "\tmax_cqe:\t\t\t4194303\n"
    "\trc_odp_caps:\n"
    "\t\t\t\t\tSUPPORT_SEND\n"
    "\t\t\t\t\tSUPPORT_ATOMIC\n"
    "\tdc_odp_caps:\n"
    "\t\t\t\t\tSUPPORT_WRITE\n"
    "\tmax_num_tags:\t\t\t127\n"
    "\tmax_sge:\t\t\t1\n"
    "\t\tport:\t1\n"
    "\t\t\tstate:\t\t\tPORT_ACTIVE (4)\n"
    "\t\t\tactive_mtu:\t\t1024 (3)\n"
    "\t\t\tlink_layer:\t\tEthernet\n";

static Profile imported(const std::string& text, const std::optional<std::string>& device = {}) {
  return detail::Importer::import(text, device).profile;
}

template <class Call>
static std::string complaint_of(Call call) {
  try {
    call();
  } catch (const std::exception& complaint) {
    return complaint.what();
  }
  return "none";
}

BOOST_AUTO_TEST_CASE(what_the_text_shows_is_reported_and_the_rest_assumed) {
  const Profile profile = imported(devinfo);
  BOOST_TEST(profile.device_name == "mlx5_3");
  BOOST_TEST((profile.network == Network::roce && profile.layout == QueueLayout::mlx5));
  BOOST_TEST((profile.max_sge == Profile::Count{28, Basis::reported}));
  BOOST_TEST((profile.active_mtu == Profile::Count{1024, Basis::reported}));
  BOOST_TEST((profile.odp_rc ==
              Profile::Count{IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_ATOMIC, Basis::reported}));
  BOOST_TEST(
      (profile.max_mr == Profile::Count{profile_named("connectx-5").max_mr, Basis::assumed}));
  BOOST_TEST((profile.has_roce_v1 == Profile::Flag{true, Basis::assumed}));
}

BOOST_AUTO_TEST_CASE(a_paste_gives_the_same_however_it_was_mangled) {
  const auto prefixed = [](const std::string& prefix) {
    return prefix + replace_all_copy(devinfo, "\n", "\n" + prefix);
  };
  for (const std::string& text :
       {replace_all_copy(devinfo, "\n", "\r\n"), replace_all_copy(devinfo, "\t", "    "),
        replace_all_copy(devinfo, "\t", "\u00a0"), replace_all_copy(devinfo, "\n", "\n\n"),
        prefixed("> > "), prefixed("node07: "), prefixed("2026-01-05 10:11:12 "),
        devinfo + "Memory: 256 GB\nWe set max_qp: 128\n",
        replace_all_copy(devinfo, "8192", "8192   <--- here"), "\xef\xbb\xbf" + devinfo,
        "me@port:~$ ibv_devinfo -v\n```\n" + devinfo + "```\nThanks",
        devinfo.substr(0, devinfo.size() - 1),
        devinfo.substr(0, devinfo.find("\tmax_qp_wr")) + devinfo}) {
    BOOST_TEST((imported(text) == imported(devinfo)), text);
  }
}

BOOST_AUTO_TEST_CASE(a_paste_cut_anywhere_is_read_or_refused_with_a_reason) {
  for (std::size_t length = devinfo.find('\n'); length < devinfo.size(); ++length) {
    const Profile profile = imported(devinfo.substr(0, length));
    BOOST_TEST(profile.max_cqe == 4194303U);
    BOOST_TEST((profile.active_mtu == 1024U || profile.active_mtu.basis == Basis::assumed));
  }
  BOOST_TEST(mentions(complaint_of([] { imported("state: fine\n"); }), "no output of ibv_devinfo"));
  BOOST_TEST(mentions(complaint_of([] { imported(replace_all_copy(devinfo, "8192", "lots")); }),
                      "line 7: max_qp_wr: 'lots'"));
  BOOST_TEST(mentions(complaint_of([] { imported(replace_all_copy(devinfo, "mlx5_3", "../x")); }),
                      "line 1: hca_id"));
}

BOOST_AUTO_TEST_CASE(of_several_devices_the_first_active_one_is_taken_unless_another_is_named) {
  const std::string text =
      "hca_id: mlx4_0\nvendor_id: 0x02c9\nport: 1\nstate: PORT_DOWN (1)\n" + devinfo;
  BOOST_TEST((imported(text) == imported(devinfo)));
  BOOST_TEST((imported(text, "mlx4_0").layout == QueueLayout::mlx4));
  BOOST_TEST(mentions(complaint_of([&] { imported(text, "mlx5_0"); }), "known: mlx4_0, mlx5_3"));
}

BOOST_AUTO_TEST_CASE(every_profile_comes_back_whole_from_its_file) {
  for (const Profile& profile : built_in_profiles()) {
    BOOST_TEST((detail::parse_profile(detail::profile_text({profile}), "f").profile == profile),
               profile.name);
  }
  const Profile odd = imported(replace_all_copy(devinfo, "16.35.2000", "a\"b\\c'"));
  BOOST_TEST(
      (detail::parse_profile(detail::profile_text({odd, "rxe", {"x\nmax_qp = 1"}}), "f").profile ==
       odd));
}

BOOST_AUTO_TEST_CASE(a_size_is_read_however_it_is_typed) {
  for (const char* size : {"65536", "0x10000", "'0x10000'", "'64k'", "'64KiB'", "'64 KiB'"}) {
    const std::string text = fmt::format("format = 1\nmax_message = {}", size);
    BOOST_TEST(detail::parse_profile(text, "f").profile.max_message.value == 65536U);
  }
}

BOOST_AUTO_TEST_CASE(a_long_file_name_is_cut_between_characters) {
  const std::string name(59, 'a');
  BOOST_TEST(detail::parse_profile("format = 1", name + "\u00e9.toml").profile.name == name);
}

BOOST_AUTO_TEST_CASE(a_paste_may_end_in_a_zero) {
  BOOST_TEST(imported("hca_id: mlx5_0\nvendor_id: 0x02c9\nmax_srq: 0").max_srq.value == 0U);
}

BOOST_AUTO_TEST_CASE(a_file_changes_only_what_it_names) {
  Profile expected = load_profile("ConnectX-3");
  expected.name = "mine";
  expected.max_sge = {4};
  expected.bad_send_key = {IBV_WC_LOC_QP_OP_ERR, Basis::measured};
  expected.partition_keys = {0xffff, 0x8001};
  const std::string text =
      "format = 1\nbase = 'connectx-3'\nmax_sge = 4\npartition_keys = [0xffff, "
      "0x8001]\n[measured]\nbad_send_key = 'loc_qp_op_err'\n";
  BOOST_TEST((detail::parse_profile(text, "mine.profile.toml").profile == expected));
  for (const auto& [line, cause] : {std::pair{"max_sge = 5", "f:7: max_sge: it is given twice"},
                                    {"active_mtu = 1500", "power of two"},
                                    {"port_count = 0", "from 1 to 10"},
                                    {"max_qps = 1", "did you mean 'max_qp'"}}) {
    BOOST_TEST(mentions(
        complaint_of([&, added = line] { detail::parse_profile(text + added, "f"); }), cause));
  }
}

BOOST_AUTO_TEST_CASE(utf_16_gives_the_same_profile) {
  for (const bool big_endian : {false, true}) {
    std::string wide = big_endian ? "\xfe\xff" : "\xff\xfe";
    for (const char letter : replace_all_copy(devinfo, "\n", "\r\n"))
      wide += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
    BOOST_TEST((imported(wide) == imported(devinfo)));
  }
}

BOOST_AUTO_TEST_CASE(a_part_with_no_profile_gets_a_base_of_its_network) {
  const std::string newer = replace_all_copy(devinfo, "4121", "4126");
  const auto base = [](const std::string& text) { return detail::Importer::import(text, {}).base; };
  BOOST_TEST(base(newer) == "connectx-6-roce");
  BOOST_TEST(base(replace_all_copy(newer, "Ethernet", "InfiniBand")) == "connectx-6");
}

BOOST_AUTO_TEST_CASE(an_unknown_adapter_is_not_taken_for_mellanoxs_in_silence) {
  const auto derived = detail::Importer::import("hca_id: erdma_0\n transport: iWARP (1)\n", {});
  BOOST_TEST(mentions(fmt::to_string(fmt::join(derived.notes, " ")), "is a guess"));
  BOOST_TEST(derived.profile.vendor_id.value == 0U);
  const Testbed testbed{{.profile = derived.profile}};
  const Device device = testbed.open(Host{});
  ibv_gid_entry entry{};
  BOOST_TEST(device.backend().query_gid(device.native(), 1, 0, &entry) == 0);
  BOOST_TEST(entry.gid_type == IBV_GID_TYPE_IB);
}

BOOST_AUTO_TEST_SUITE_END()
