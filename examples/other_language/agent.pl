# An agent is any program that answers POST / on $PORT with a JSON object.
use strict;
use warnings;
use IO::Socket::INET;
use JSON::PP;

my %agents = (counter => \&counter, reporter => \&reporter);

sub counter {
    my ($input) = @_;
    return (422, {error => 'text: missing'}) unless ref $input eq 'HASH' && defined $input->{text};
    my @words = lc($input->{text}) =~ /\w+/g;
    my %counts;
    $counts{$_}++ for @words;
    my ($commonest) = sort { $counts{$b} <=> $counts{$a} or $a cmp $b } keys %counts;
    return (200, {words => scalar @words, commonest => $commonest // ''});
}

sub reporter {
    my ($input, $context) = @_;
    return (200, {report => "$context->{sender} saw $input->{words} words, most often '$input->{commonest}'"});
}

# The sidecar hangs up on a call that is canceled.
$SIG{PIPE} = 'IGNORE';
my $server = IO::Socket::INET->new(
    LocalAddr => $ENV{HOST} // '127.0.0.1', LocalPort => $ENV{PORT}, Listen => 128, ReuseAddr => 1,
) or die "cannot listen on port $ENV{PORT}: $!";

while (my $client = $server->accept) {
    # A connection that sends nothing is the sidecar, looking whether we are up.
    my $head = do { local $/ = "\r\n\r\n"; <$client> } // next;
    my ($length) = $head =~ /^Content-Length: *(\d+)/mi or next;
    read($client, my $body, $length) == $length or next;
    my $request = decode_json($body);
    my ($status, $output) = $agents{$request->{context}{agent}}->($request->{input}, $request->{context});
    my $answer = encode_json($output);
    print $client "HTTP/1.1 $status \r\nContent-Type: application/json\r\nContent-Length: ", length $answer,
        "\r\nConnection: close\r\n\r\n", $answer;
    close $client;
}
