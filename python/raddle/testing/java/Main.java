package raddle;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.local.RawLocalFs;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.net.DNSDomainNameResolver;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.ExitUtil;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Runs all the daemons of one test cluster, or one of a production-like site, on commands from standard input.
 *
 * <p>A command is a line of URL-encoded words: its number, its name and its arguments. Each line of
 * the answer repeats the number: any count of "row ...", then "done" or "failed REASON".
 */
public final class Main {
  /** Hadoop's own resolver goes round the hosts file, and would ask DNS about our addresses. */
  public static final class NoReverseLookups extends DNSDomainNameResolver {
    @Override
    public String getHostnameByIP(InetAddress address) {
      return address.getCanonicalHostName();
    }
  }

  private final PrintStream answers;
  private final List<NodeSpec> specs = new ArrayList<>();
  private final Configuration conf = new YarnConfiguration();
  private final Managers managers = new Managers(conf, specs);
  private final Nodes nodes = new Nodes(conf, managers);
  private final Rivals rivals = new Rivals(managers);
  private final Hdfs hdfs = new Hdfs(conf);
  private final Alone alone = new Alone(conf);
  private String number;

  private Main(PrintStream answers) {
    this.answers = answers;
  }

  public static void main(String[] unused) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    DefaultMetricsSystem.setMiniClusterMode(true);
    ExitUtil.disableSystemExit();
    Support.replace("LocalFs", RawLocalFs.class);
    if (UserGroupInformation.isSecurityEnabled()) {
      Support.replace("SecureIOUtils", Text.class);
    }
    Main main = new Main(answers);
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = commands.readLine()) != null; ) {
      main.serve(Arrays.stream(line.split(" ", -1)).map(w -> URLDecoder.decode(w, UTF_8)).toList());
    }
    Runtime.getRuntime().halt(0);
  }

  private void serve(List<String> words) {
    number = words.get(0);
    try {
      run(words.get(1), words.subList(2, words.size()));
      answer("done", List.of());
    } catch (Throwable failure) {
      failure.printStackTrace();
      StringBuilder reason = new StringBuilder(failure.toString());
      for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
        reason.append("\ncaused by ").append(cause);
      }
      answer("failed", List.of(reason));
    }
  }

  private void run(String command, List<String> args) throws Exception {
    switch (command) {
      case "add-node" -> specs.add(NodeSpec.parse(args));
      case "share-labels" -> managers.exclusiveLabels = false;
      case "start" -> start();
      case "start-manager" -> managers.start();
      case "start-name-node" -> hdfs.startNameNodes();
      case "start-node" -> alone.startNodeManager(NodeSpec.parse(args));
      case "start-data-node" -> alone.startDataNode();
      case "make-homes" -> hdfs.makeHomes(Integer.parseInt(args.get(0)), args.subList(1, args.size()));
      case "await-nodes" -> managers.awaitNodes(Integer.parseInt(args.get(0)));
      case "lose-node" -> managers.lose(args.get(0));
      case "count-reads" -> row(alone.countReads());
      case "list-applications" -> Listings.applications(managers.active()).forEach(this::row);
      case "list-containers" -> Listings.containers(managers.active()).forEach(this::row);
      case "list-nodes" -> managers.nodeStates().forEach((host, state) -> row(List.of(host, state)));
      case "drain" -> nodes.drain(args.get(0), Integer.parseInt(args.get(1)));
      case "readmit" -> nodes.readmit(args.get(0));
      case "recommission" -> nodes.recommission(args.get(0));
      case "kill-node" -> nodes.kill(args.get(0));
      case "break-node" -> Nodes.BROKEN.add(args.get(0));
      case "mend-node" -> Nodes.BROKEN.remove(args.get(0));
      case "occupy" -> row(List.of(rivals.occupy(List.of(args.get(0).split(",")), args.get(1),
          NodeSpec.parseSize(args.get(2)), Integer.parseInt(args.get(3)), args.subList(4, args.size()))));
      case "preempt" -> row(List.of(
          rivals.preempt(args.get(0), NodeSpec.parseSize(args.get(1)), Integer.parseInt(args.get(2)))));
      case "await-rival" -> rivals.await(args.get(0));
      case "end-rival" -> rivals.end(args.get(0));
      case "expire" -> managers.expire(args.get(0));
      case "roll-key" -> managers.rollMastersKey();
      case "find-manager" -> row(List.of(managers.activeIndex()));
      case "kill-manager" -> managers.kill();
      case "restart-manager" -> {
        managers.restart();
        nodes.awaitRegistered();
      }
      case "fail-over" -> {
        managers.failOver();
        nodes.awaitRegistered();
      }
      case "write-file" -> row(List.of(
          hdfs.write(args.get(0), Integer.parseInt(args.get(1)), args.subList(2, args.size()))));
      case "put-file" ->
          hdfs.put(args.get(0), args.get(1), Long.parseLong(args.get(2)), args.subList(3, args.size()));
      case "fail-over-hdfs" -> hdfs.failOver();
      default -> throw new IllegalArgumentException("unknown command");
    }
  }

  private void start() throws Exception {
    conf.set("hadoop.security.resolver.impl", NoReverseLookups.class.getName());
    SecurityUtil.setConfiguration(conf);
    UserGroupInformation.setConfiguration(conf);
    if (conf.get("fs.defaultFS").startsWith("hdfs:")) {
      hdfs.start(specs.stream().filter(spec -> !spec.phantom()).map(NodeSpec::host).toList());
    }
    managers.start();
    nodes.start(specs);
  }

  private void row(List<?> cells) {
    answer("row", cells);
  }

  private void answer(String kind, List<?> cells) {
    StringBuilder line = new StringBuilder(number + " " + kind);
    cells.forEach(cell -> line.append(' ').append(URLEncoder.encode(String.valueOf(cell), UTF_8)));
    answers.println(line);
    answers.flush();
  }
}
