#!/usr/bin/env perl
# A sharded sampler as a rankcheck subject; docs/protocol.md has the messages.
#   rankcheck check sampler 'exec:perl examples/sampler.pl'
use strict;
use warnings;
use IO::Handle;
use JSON::PP;
use POSIX qw(ceil floor);

sub indices {
    my ($task) = @_;
    my ($size, $world, $rank) = @$task{qw(size world rank)};
    die "rank $rank is outside the world\n" if $rank >= $world;
    my @order = 0 .. $size - 1;
    if ($task->{shuffle}) {
        srand($task->{seed} + $task->{epoch});
        for my $i (reverse 1 .. $#order) {
            my $j = int rand($i + 1);
            @order[$i, $j] = @order[$j, $i];
        }
    }
    my $count = $task->{drop_last} ? floor($size / $world) : ceil($size / $world);
    return [map { $order[($rank + $_ * $world) % $size] } 0 .. $count - 1];
}

open(my $requests, '<&=', 3) or die "descriptor 3 is not open: run this through rankcheck\n";
open(my $replies, '>&', 3) or die $!;
$replies->autoflush(1);
sub reply { print $replies encode_json({@_}), "\n" }

reply(type => 'hello', protocol => 1, takes => [qw(shuffle seed epoch drop_last)],
      versions => {perl => "$^V"});
while (my $line = <$requests>) {
    my $task = decode_json($line);
    my $indices = eval { indices($task) };
    reply(id => $task->{id},
          $indices ? (type => 'result', indices => $indices) : (type => 'error', message => $@));
}
