// Shows openapi.json in Swagger UI.

const spec = await (await fetch("openapi.json")).json();
spec.info.description = "As a file: [openapi.json](openapi.json).";
spec.servers = [{ url: new URL(".", location.href).href }]; // a proxy may add a path prefix

// Swagger UI would send a value such as `string` in each optional field of an upload.
for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
  const schema = operation.requestBody?.content["multipart/form-data"]?.schema;
  for (const [name, field] of Object.entries(schema?.properties ?? {})) {
    if (!schema.required.includes(name)) field.example = "";
  }
}

function removeEmptyFields(request) {
  for (const [name, value] of request.body instanceof FormData ? [...request.body] : []) {
    if (value === "") request.body.delete(name);
  }
  return request;
}

const main = document.querySelector("main");
SwaggerUIBundle({
  spec,
  domNode: main,
  requestInterceptor: removeEmptyFields,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: -1,
  syntaxHighlight: false,
  validatorUrl: null,
});

/** Swagger UI gives some controls no accessible name, and its scrolling code blocks no focus. */
function addAccessibilityAttributes() {
  const controls = ".parameters-col_description :is(input:not([type=checkbox]), select, textarea)";
  for (const control of main.querySelectorAll(controls)) {
    control.ariaLabel ??= control.closest("tr").querySelector(".parameter__name").textContent;
  }
  for (const field of main.querySelectorAll(".body-param__text")) field.ariaLabel ??= "Request body";
  for (const button of main.querySelectorAll(".close-modal")) button.ariaLabel ??= "Close";
  for (const button of main.querySelectorAll(".modal-btn[aria-label]")) button.ariaLabel = null; // it differs from the text
  for (const block of main.querySelectorAll(".opblock-body pre:not([tabindex])")) block.tabIndex = 0;
}

new MutationObserver(addAccessibilityAttributes).observe(main, { childList: true, subtree: true });
