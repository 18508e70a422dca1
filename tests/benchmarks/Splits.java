import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.TextInputFormat;

/** Usage: Splits URL. For each line of input, a number of threads, it prints the count of splits and the seconds. */
public final class Splits {
  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String threads; (threads = input.readLine()) != null; ) {
      Job job = Job.getInstance();
      job.getConfiguration().set(FileInputFormat.LIST_STATUS_NUM_THREADS, threads);
      FileInputFormat.setInputDirRecursive(job, true);
      FileInputFormat.setInputPaths(job, args[0]);
      long start = System.nanoTime();
      int count = new TextInputFormat().getSplits(job).size();
      System.out.println(count + " " + (System.nanoTime() - start) / 1e9);
    }
  }
}
