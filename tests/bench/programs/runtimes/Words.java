import java.util.ArrayList;
import java.util.HashMap;
import java.util.Map;

public class Words {
  static Map<String, Integer> countWords(int count) {
    Map<String, Integer> counts = new HashMap<>();
    for (int i = 0; i < count; i++) counts.merge("a rather long word " + i * 7919 % 5003, 1, Integer::sum);
    return counts;
  }

  static String commonest(Map<String, Integer> counts) {
    var rows = new ArrayList<>(counts.entrySet());
    rows.sort((a, b) -> b.getValue() - a.getValue());
    return rows.get(0).getKey();
  }

  public static void main(String[] arguments) {
    long end = System.currentTimeMillis() + 2000;
    while (System.currentTimeMillis() < end) commonest(countWords(20000));
  }
}
