#include <gmock/gmock.h>
#include <rankcheck/harness/containment/enclosure.h>
#include <rankcheck/harness/containment/snapshots.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/process/keeper.h>

#include <fstream>
#include <thread>

namespace rankcheck::harness {
namespace {

class SnapshotsTest : public testing::Test {
 protected:
  SnapshotsTest() {
    std::filesystem::create_directory(root + "/disks");
    disk = std::make_shared<Disk>(root + "/disks");
    // Whoever makes it stands for the harness, which must be at rest too.
    std::thread([this] { snapshots.emplace(std::vector{disk}); }).join();
  }

  void write(const std::string& name, const std::string& content) {
    snapshots.value().before(Snapshots::kFill, *disk, root + name);
    std::ofstream(disk->own(root + name, false)) << content;
    disk->made_or_removed(root + name);
  }
  void take(int64_t number) {
    while (!snapshots.value().take(number, 1, enclosure)) {
    }
  }
  std::string content(const Disks& disks, const std::string& name) const {
    const Place file = disks.at(0)->find(root + name, true);
    return file.type == 0 ? "absent" : read_file(file.source, 1 << 20);
  }

  Keeper keeper;
  std::string root = std::filesystem::canonical(keeper.scratch());
  Enclosure enclosure;
  std::shared_ptr<Disk> disk;
  std::optional<Snapshots> snapshots;
};

TEST_F(SnapshotsTest, ACrashLeavesTheOldFileHalfOfALargeNewOneOrNoneOfASmallOne) {
  Snapshots& all = snapshots.value();
  write("/weights", "old");
  take(1);
  all.follow(2);
  write("/weights", std::string(1000, 'n'));
  write("/pointer", "2");
  take(2);
  write("/weights", "later");
  all.end(enclosure);

  EXPECT_EQ(content(all.at(1), "/weights"), "old");
  EXPECT_EQ(content(all.at(2), "/weights"), std::string(1000, 'n'));
  Names states;
  for (const Snapshots::Crash& crash : all.crashes(2))
    states.push_back(std::to_string(content(crash.disks, "/weights").size()) + ' ' +
                     content(crash.disks, "/pointer"));
  EXPECT_THAT(states, testing::ElementsAre("3 absent", "500 absent", "1000 absent", "1000 "));
  EXPECT_FALSE(std::filesystem::exists(root + "/weights"));
}

TEST_F(SnapshotsTest, OnlyWhatARunHasLookedAtTellsTwoApart) {
  Snapshots& all = snapshots.value();
  take(1);
  write("/new", "a");
  take(2);
  write("/new", "bb");
  take(3);
  all.note_look(root + "/other");
  EXPECT_FALSE(all.could_tell_apart(all.at(1), all.at(3)));
  all.note_listing(root);
  EXPECT_TRUE(all.could_tell_apart(all.at(1), all.at(2)));
  EXPECT_FALSE(all.could_tell_apart(all.at(2), all.at(3)));
  all.note_look(root + "/new");
  EXPECT_TRUE(all.could_tell_apart(all.at(2), all.at(3)));
}

}  // namespace
}  // namespace rankcheck::harness
