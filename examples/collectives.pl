#!/usr/bin/env perl
# The local form of the four collectives as a rankcheck subject, for sums of small integers.
#   rankcheck check reduce_scatter 'exec:perl examples/collectives.pl' --contract dtypes=int32,int8
use strict;
use warnings;
use IO::Handle;
use JSON::PP;
use List::Util qw(sum0);

sub total { my @rows = @_; [map { my $i = $_; sum0 map { $_->[$i] } @rows } 0 .. $#{$rows[0]}] }
sub joined { [map { @$_ } @_] }

sub result_of_rank {
    my ($kind, $rank, @rows) = @_;
    return joined(@rows) if $kind eq 'all_gather';
    return total(@rows) if $kind eq 'all_reduce';
    my $chunk = @{$rows[0]} / @rows;
    my @chunks = map { [@$_[$rank * $chunk .. ($rank + 1) * $chunk - 1]] } @rows;
    return $kind eq 'reduce_scatter' ? total(@chunks) : joined(@chunks);
}

open(my $requests, '<&=', 3) or die "descriptor 3 is not open: run this through rankcheck\n";
open(my $replies, '>&', 3) or die $!;
$replies->autoflush(1);
sub reply { print $replies encode_json({@_}), "\n" }

reply(type => 'hello', protocol => 1);
while (my $line = <$requests>) {
    my $task = decode_json($line);
    my @rows = map { $_->{data} } @{$task->{inputs}};
    my @outputs = map {
        my $data = result_of_rank($task->{kind}, $_, @rows);
        +{dtype => $task->{inputs}[0]{dtype}, shape => [scalar @$data], data => $data};
    } 0 .. $#rows;
    reply(type => 'result', id => $task->{id}, outputs => \@outputs);
}
