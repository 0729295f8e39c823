import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.kestra.core.contexts.KestraContext;
import io.kestra.core.models.executions.ExecutionKilled;
import io.kestra.core.models.executions.ExecutionKilledExecution;
import io.kestra.core.models.flows.FlowSource;
import io.kestra.core.models.flows.FlowWithSource;
import io.kestra.core.queues.BroadcastQueueInterface;
import io.kestra.core.repositories.ExecutionRepositoryInterface;
import io.kestra.core.runners.TestRunner;
import io.kestra.core.runners.TestRunnerUtils;
import io.kestra.core.serializers.JacksonMapper;
import io.kestra.core.services.FlowService;
import io.micronaut.context.ApplicationContext;
import io.micronaut.core.type.Argument;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Kestra without its web server. Each line of JSON on stdin is answered by one on stdout. */
public class Launcher {
  private static final String TENANT = "main";
  private static final ObjectMapper JSON = JacksonMapper.ofJson();
  private final Map<String, FlowWithSource> flows = new HashMap<>();
  private final ApplicationContext beans =
      ApplicationContext.builder().deduceEnvironment(false).environments("test").start();

  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    Launcher launcher = new Launcher();
    launcher.beans.getBean(KestraContext.class);
    launcher.beans.getBean(TestRunner.class).setWorkerThread(8);
    launcher.beans.getBean(TestRunner.class).run();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      answers.println(JSON.writeValueAsString(launcher.answer(JSON.readTree(line))));
    }
    Runtime.getRuntime().halt(0);
  }

  private Object answer(JsonNode request) throws Exception {
    String subject = request.get("subject").asText();
    var executions = beans.getBean(ExecutionRepositoryInterface.class);
    return switch (request.get("verb").asText()) {
      case "load" -> load(subject);
      case "start" -> start(flows.get(subject));
      case "kill" -> kill(subject);
      case "read" -> executions.findById(TENANT, subject).orElse(null);
      default ->
          executions.findAllAsync(TENANT).filter(it -> it.getFlowId().equals(subject))
              .collectList().block();
    };
  }

  /** What the validator has against it, or null. */
  private Object load(String source) throws Exception {
    FlowService service = beans.getBean(FlowService.class);
    var verdict = service.validate(TENANT, List.of(new FlowSource("export.yml", source))).get(0);
    if (verdict.getConstraints() == null) {
      FlowWithSource flow = service.importFlow(TENANT, source);
      flows.put(flow.getId(), flow);
    }
    return verdict.getConstraints();
  }

  private String start(FlowWithSource flow) throws Exception {
    CompletableFuture<String> id = new CompletableFuture<>();
    TestRunnerUtils runner = beans.getBean(TestRunnerUtils.class);
    Thread.startVirtualThread(() -> {
      try {
        runner.runOne(TENANT, flow.getNamespace(), flow.getId(), null, (ignored, execution) -> {
          id.complete(execution.getId());
          return Map.of();
        }, Duration.ofMinutes(20));
      } catch (Exception error) {
        id.completeExceptionally(error);
      }
    });
    return id.get(60, TimeUnit.SECONDS);
  }

  @SuppressWarnings("unchecked")
  private boolean kill(String id) throws Exception {
    beans.getBean(Argument.of(BroadcastQueueInterface.class, ExecutionKilled.class))
        .emit(ExecutionKilledExecution.builder().tenantId(TENANT).executionId(id)
            .isOnKillCascade(true).state(ExecutionKilled.State.REQUESTED).build());
    return true;
  }
}
