#include <gmock/gmock.h>
#include <rankcheck/harness/containment/disk.h>
#include <rankcheck/harness/data/file.h>
#include <rankcheck/harness/process/keeper.h>

#include <fstream>

namespace rankcheck::harness {
namespace {

namespace fs = std::filesystem;

class DiskTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directory(top + "/disks");
    write_file(top + "/runs/1.pt", "first");
    write_file(top + "/runs/2.pt", "second");
  }

  std::string read(const Disk& disk, const std::string& name) const {
    const Place place = disk.find(top + name, true);
    return place.error != 0 || place.type == 0 ? "absent" : read_file(place.source, 100);
  }
  void write(Disk& disk, const std::string& name, const std::string& text) const {
    std::ofstream(disk.own(top + name, false)) << text;
    disk.made_or_removed(top + name);
  }
  void rename(Disk& disk, const std::string& from, const std::string& to) const {
    fs::rename(disk.take(top + from), disk.take(top + to));
    disk.renamed(top + from, top + to, false);
  }

  Keeper keeper;
  std::string top = fs::canonical(keeper.scratch());
};

TEST_F(DiskTest, ACopyStaysAsTheDiskStoodAndCanBeCutShort) {
  std::optional<Disk> disk(top + "/disks");
  write(*disk, "/runs/3.pt", "third");
  disk->put(top + "/runs/1.pt", "");
  rename(*disk, "/runs", "/kept");
  Disk kept(*disk);
  write(*disk, "/kept/3.pt", "later");
  EXPECT_EQ(read(*disk, "/kept/3.pt"), "later");
  disk.reset();

  Disk cut(kept);
  for (const char* name : {"/kept/2.pt", "/kept/3.pt"}) fs::resize_file(cut.own(top + name), 3);
  const auto contents = [&](const Disk& each, const std::string& folder) {
    return Names{read(each, folder + "/1.pt"), read(each, folder + "/2.pt"),
                 read(each, folder + "/3.pt")};
  };
  EXPECT_THAT(contents(cut, "/kept"), testing::ElementsAre("absent", "sec", "thi"));
  EXPECT_THAT(contents(kept, "/kept"), testing::ElementsAre("absent", "second", "third"));
  EXPECT_THAT(contents(kept, "/runs"), testing::Each("absent"));
  EXPECT_THAT(contents(Disk(top + "/disks"), "/runs"),
              testing::ElementsAre("first", "second", "absent"));
}

TEST_F(DiskTest, AnOpenFileIsKnownByItsPresentName) {
  Disk disk(top + "/disks");
  rename(disk, "/runs/1.pt", "/runs/2.pt");
  rename(disk, "/runs", "/kept");
  EXPECT_EQ(disk.shown(top + "/runs/1.pt"), top + "/kept/2.pt");
  EXPECT_EQ(disk.shown(top + "/runs/2.pt"), top + "/kept/2.pt (deleted)");
  EXPECT_EQ(disk.shown(disk.own(top + "/kept/2.pt")), top + "/kept/2.pt");
}

TEST_F(DiskTest, LeavesNothingBehindWhateverModesItHolds) {
  {
    Disk disk(top + "/disks");
    write(disk, "/runs/3.pt", "third");
    fs::permissions(disk.take(top + "/runs"), fs::perms::none);
  }
  EXPECT_TRUE(fs::is_empty(top + "/disks"));
}

}  // namespace
}  // namespace rankcheck::harness
